import psycopg
import pytest

from ebbtide.errors import NewerStoreError, StoreError
from tests.store.helpers import eventually, holds, plan, ref


@pytest.fixture
def location(postgres):
    return postgres.new_database().replace("ebbtide@", "ebbtide:hunter2@")


def run(location, statement):
    with psycopg.connect(location) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.parametrize("crash", [False, True])
def test_the_server_goes_away_and_comes_back(store, postgres, crash):
    store.put("a", {ref(1): "text"})
    postgres.stop(crash)
    try:
        with pytest.raises(StoreError, match=f"127.0.0.1:{postgres.port}") as error:
            store.get("a", ref(1))
    finally:
        postgres.start()
    assert "hunter2" not in str(error.value)
    assert eventually(lambda: store.get("a", ref(1))) == "text"


def test_a_restart_between_two_calls_goes_unnoticed(store, postgres):
    store.put("a", {ref(1): "text"})
    postgres.stop()
    postgres.start()
    assert store.get("a", ref(1)) == "text"


def test_only_one_call_waits_for_a_frozen_server(store, postgres):
    store.put("a", {ref(1): "text"})
    with postgres.frozen():
        with pytest.raises(StoreError) as first:
            store.get("a", ref(1))
        with pytest.raises(StoreError) as second:
            store.put("a", {ref(2): "text"})
    assert isinstance(first.value.__cause__, psycopg.Error)
    assert second.value.__cause__ is None
    assert eventually(lambda: store.get("a", ref(1))) == "text"


def test_a_newer_store_is_refused_untouched(store, location):
    store.put("a", {ref(1): "text"})
    store.close()
    run(location, "UPDATE ebbtide.marker SET format = 2")
    with pytest.raises(NewerStoreError):
        store.erase("a")
    assert run(location, "SELECT body FROM ebbtide.texts") == [(b"text",)]


def test_a_dropped_schema_is_made_again_but_not_by_the_journal(store, location):
    store.put("a", {ref(1): "text"})
    run(location, "DROP SCHEMA ebbtide CASCADE")
    for _ in range(2):
        with pytest.raises(StoreError):
            store.note([], [])
    store.put("a", {ref(2): "text"})
    assert (holds(store, 1), holds(store, 2)) == (False, True)


def test_the_databases_own_tables_are_left_alone(store, location):
    run(location, "CREATE TABLE plans AS SELECT 'a'::bytea AS scope")
    store.file_plan(plan(1), [])
    assert store.erase("a").plans == 1
    assert run(location, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("plans",)]
    assert run(location, "SELECT * FROM public.plans") == [(b"a",)]
