from tests.invariants.fixtures import dialect, start  # noqa: F401
