import json
import logging
import re
from pathlib import Path
from typing import Annotated

import typer

from ebbtide.cli.shared import PolicyName, StorePlace, say
from ebbtide.cli.stored import write
from ebbtide.compactor import Compactor
from ebbtide.errors import StoreError
from ebbtide.replay import logs
from ebbtide.runtime.view import View

_UNSAFE = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def command(
    file: Annotated[Path, typer.Argument(help="A request, a list of messages or a log; - is standard input.")],
    if_due: Annotated[bool, typer.Option("--if-due", help="Do only what the policy would do on this call.")] = False,
    window: Annotated[int | None, typer.Option(min=1, metavar="TOKENS", help="By default the model's.")] = None,
    policy: PolicyName = None,
    store: StorePlace = None,
    scope: Annotated[str, typer.Option(metavar="TENANT", help="Keep what is folded under this tenant.")] = "",
) -> None:
    """Write the compacted request to standard output. Calls no model; what is folded goes to the store."""
    logging.basicConfig(format="ebbtide: %(message)s")
    given = logs.read_request(file := file.expanduser())
    with Compactor(window=window, policy=policy, store=store) as compactor:
        compactor.store.secret()  # the engine outlives a store that cannot be opened, but this command must not
        with logs.naming(file):
            done = _just_folded(compactor.prepare(given.request, scope=scope, dialect=given.form, purpose="count"))
            act = compactor.prepare if if_due or done else compactor.compact
            view = act(given.request, scope=scope, dialect=given.form)
    if view.changed and view.ticket and not view.ticket.track.stored:
        raise StoreError("Nothing was written, because the store could not keep what would leave the request.")
    text = json.dumps(view.request[given.list_key] if given.list_key else view.request, ensure_ascii=False, indent=2)
    write(_UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1].replace("\x7f", "\\u007f"), text) + "\n")
    if view.changed and view.handle:
        say(f"about {view.full_tokens:,} tokens became {view.tokens:,}; what left: ebbtide recall {view.handle}")
    else:
        say(f"nothing to compact{f' in about {view.tokens:,} tokens' if view.tokens else ''}")


def _just_folded(view: View) -> bool:
    """Whether this very request has been compacted before, in which case a second run must not fold it further."""
    fold = view.ticket.watch.plan.fold if view.ticket else None
    return bool(view.ticket and fold and fold.made_at == view.ticket.length and not view.events)
