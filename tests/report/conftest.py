import json
import logging
from typing import NamedTuple

import pytest

from ebbtide.cli import main
from tests.replay.samples import busy_log


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def ebbtide(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        return Outcome(exit.value.code, *capsys.readouterr())

    yield run
    logging.getLogger("ebbtide").setLevel(logging.NOTSET)


@pytest.fixture
def log(tmp_path):
    return busy_log(tmp_path / "busy.jsonl")
