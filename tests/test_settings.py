import pytest

from ebbtide.errors import SettingsError, StoreError
from ebbtide.policy import Policy
from ebbtide.settings import load

FILE = """
store = "kept"
store_megabytes = 1
window = 100_000
tail_rounds = 4

[tools]
refund = "other"
open_page = "web"

[models."claude-haiku*"]
tail_rounds = 6
tools = { open_page = "read" }

[models."claude-*"]
policy = "late"
window = 200_000
tail_rounds = 5
"""


@pytest.fixture
def settings(tmp_path):
    def settings(text="", variables=(), encoding="utf-8", **arguments):
        (tmp_path / "config.toml").write_text(text, encoding=encoding, newline="")
        return load(environment={"EBBTIDE_CONFIG": str(tmp_path / "config.toml"), **dict(variables)}, **arguments)

    return settings


def test_nothing_set_gives_the_defaults(settings):
    chosen = settings().for_model("any")
    assert (chosen.policy, chosen.window) == (Policy(), None)


def test_arguments_beat_variables_which_beat_the_file(settings):
    variables = {"EBBTIDE_WINDOW": "50000", "EBBTIDE_POLICY": "pi"}
    assert settings(FILE).for_model("claude-opus").window == 200_000
    assert settings(FILE, variables).for_model("claude-opus").window == 50_000
    chosen = settings(FILE, variables, window=8000, policy="default").for_model("claude-opus")
    assert (chosen.window, chosen.policy.early) == (8000, True)


def test_the_most_specific_model_table_wins_and_tool_tables_merge(settings):
    haiku, other = (settings(FILE).for_model(model) for model in ("Claude-Haiku-5", "gpt-5"))
    assert haiku.policy == Policy(early=False, tail_rounds=6, tools={"refund": "other", "open_page": "read"})
    assert other.policy == Policy(tail_rounds=4, tools={"refund": "other", "open_page": "web"})
    assert (haiku.window, other.window) == (200_000, 100_000)


def test_a_policy_object_is_taken_whole_and_extends_the_tool_table(settings):
    chosen = settings(FILE, policy=Policy(tools={"refund": "edit"})).for_model("claude-opus")
    assert chosen.policy == Policy(tools={"refund": "edit", "open_page": "web"})


def test_variables_of_every_type(settings):
    variables = {
        "EBBTIDE_SPILL": "false",
        "EBBTIDE_SANDBOXED": "1",
        "EBBTIDE_COLLAPSE_AT": "0.8",
        "EBBTIDE_CARRY": "words, state",
        "EBBTIDE_TOOLS": "Lookup=read, run=shell",
        "EBBTIDE_SUMMARY_MODEL": "small",
        "EBBTIDE_WINDOW": "",
        "EBBTIDE_SERVICE_HOST": "set by Kubernetes",
    }
    assert settings("", variables).for_model("any").policy == Policy(
        spill=False,
        sandboxed=True,
        collapse_at=0.8,
        carry=("words", "state"),
        tools={"Lookup": "read", "run": "shell"},
        summary_model="small",
    )


def test_the_store_is_beside_the_file_and_has_its_cap(settings, tmp_path):
    store = settings(FILE).open_store()
    assert store.folder == tmp_path / "kept" / "text"
    with pytest.raises(StoreError, match="1,000,000"):
        store.put("", {"a" * 16: "x" * 2_000_000})


def test_a_file_saved_on_windows_reads_the_same(settings):
    assert settings(FILE.replace("\n", "\r\n"), encoding="utf-8-sig") == settings(FILE)
    with pytest.raises(SettingsError, match="UTF-8"):
        settings(FILE, encoding="utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tail_round = 3", "config.toml: unknown setting 'tail_round'; did you mean 'tail_rounds'"),
        ("[model.x]", "did you mean 'models'"),
        ("window = -1", "window cannot be -1"),
        ('window = "big"', "window cannot be 'big'"),
        ("window = true", "window cannot be True"),
        ("collapse_at = 90", "collapse_at cannot be 90"),
        ("summary_seconds = nan", "summary_seconds cannot be nan"),
        ("retention_days = 0", "retention_days cannot be 0"),
        ('policy = "clasic"', "unknown policy 'clasic'"),
        ('carry = ["word"]', "carry cannot be"),
        ('[tools]\nrun = "shel"', "'run' a kind that is none of read, write"),
        ("[models.x]\nspil = true", r'\[models."x"\]: unknown setting \'spil\''),
        ('[models.x]\nstore = "y"', "store cannot differ by model"),
        ("[models.gpt-5.1]\nwindow = 1", "needs quotes"),
        ("models = 3", "one table for each model"),
        ("\nwindow 3", "line 2"),
        pytest.param("x = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("window = " + "9" * 5000, "not valid TOML", id="huge number"),
        pytest.param("#" * 2_000_000, "at most", id="huge file"),
    ],
)
def test_a_wrong_file_is_an_error_that_names_the_key(settings, text, message):
    with pytest.raises(SettingsError, match=message):
        settings(text)


@pytest.mark.parametrize("variable", [("EBBTIDE_WINDWO", "1"), ("EBBTIDE_WINDOW", "200k"), ("EBBTIDE_TOOLS", "run")])
def test_a_wrong_variable_is_named(settings, variable):
    with pytest.raises(SettingsError, match=variable[0]):
        settings("", [variable])


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(SettingsError, match=r"absent\.toml"):
        load(environment={"EBBTIDE_CONFIG": str(tmp_path / "absent.toml")})
