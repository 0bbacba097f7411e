"""Messages as plain text: how a folded span is stored, and how a summariser is shown one."""

import re
from collections.abc import Callable, Iterator

from ebbtide.core.conversation import Address, History, Part, as_text
from ebbtide.core.text import holds

_HEADER = re.compile(r"^=== #(\d+) ", re.MULTILINE)


def title(history: History, address: Address, part: Part) -> str:
    role = history.messages[address[0]].role
    if part.kind == "call":
        return f"assistant calls {part.tool}"
    if part.kind == "result":
        call = history.call_for(address)
        return f"{'error from' if part.failed else 'result of'} {call.tool if call else 'a tool'}"
    return role if part.kind == "text" else f"{role} {part.kind}"


def body(part: Part) -> str:
    if part.kind == "call":
        values = ((key, as_text(value)) for key, value in sorted(part.arguments.items()))
        return "\n".join(f"{key}:\n{text}" if "\n" in text else f"{key}: {text}" for key, text in values)
    return part.text


def entries(
    history: History, start: int, end: int, show: Callable[[Address, Part], str], thinking: bool = True
) -> Iterator[str]:
    """Each part under a header line that `grep` and `recall` find."""
    for address, part in history.parts(start, end):
        if thinking or part.kind != "thinking":
            yield f"=== #{address[0]} {title(history, address, part)} ===\n{show(address, part)}\n"


def has_header(text: str) -> bool:
    """Whether some line of this text would pass for the start of a message."""
    return holds(text, "=== #") and _HEADER.search(text) is not None


def message_lines(span: str, number: int) -> tuple[int, int] | None:
    """The first and last line of one message in a stored span."""
    start = None
    for header in _HEADER.finditer(span):
        if start is None and int(header[1]) == number:
            start = header.start()
        elif start is not None and int(header[1]) == number + 1:
            return span.count("\n", 0, start) + 1, span.count("\n", 0, header.start())
    return None if start is None else (span.count("\n", 0, start) + 1, span.count("\n"))
