"""Makes a small store in this release's format: `python -m tests.format.make`.

Once a release is out, its fixture is never made again: later releases must open it as it is.
"""

import json
import shutil
import tempfile
from pathlib import Path

from ebbtide import Compactor
from ebbtide.store.backend import FORMAT
from ebbtide.tools import VERBS
from tests.control.helpers import Talk
from tests.fakes.host import output_of
from tests.store.helpers import Clock


def brief(call):
    return output_of(call, 4)


def converse(compactor):
    """A conversation with a spill, a fold, a summary, an undo, a snip, pins and a branch note."""
    talk = Talk(compactor, scope="acme", only=VERBS)
    talk.work("first", 12, say="Never touch 数据.db.", output=brief)
    talk.work("large", 1, output=lambda call: output_of(call, 300) + "\r\né 数据")
    talk.summarise("The gist.")
    talk.work("second", 12, output=brief)
    compactor.undo(talk.fold().handle, scope="acme")
    talk.use("snip", first=32, last=40, note="The second part is done.")
    compactor.pin(talk.host.request, "A pinned note.", scope="acme")
    compactor.pin(talk.host.request, message=2, scope="acme")
    aside = talk.fork()
    aside.work("aside", 2, output=brief)
    compactor.branch(talk.host.say("Back here.").request, aside.host.request, scope="acme")
    talk.run()
    talk.host.say("And now?")
    return talk


def main():
    target = Path(__file__).with_name(f"version-{FORMAT}")
    with tempfile.TemporaryDirectory() as folder:
        with Compactor(store=folder, window=16_000, policy="late", clock=Clock()) as compactor:
            talk = converse(compactor)
            handle = talk.handle
            compactor.flush()
            calls = len(compactor.store.calls(None))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(folder, target / "store")
    expected = {"handle": handle, "calls": calls, "request": talk.host.request}
    (target / "conversation.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
