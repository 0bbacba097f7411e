"""Pi's sessions, linear or as a tree, in Anthropic Messages form whatever the provider."""

from datetime import datetime

from msgspec import UNSET, Struct, UnsetType, field

from ebbtide.core.events import Usage
from ebbtide.replay.logs.recording import Json, Recording
from ebbtide.replay.logs.records import Record, seconds
from ebbtide.replay.logs.turns import Input, Reply, Reset, Turn, abandoned, assemble, text_blocks

_HIDDEN = "Pi does not log its system prompt."
_READ = {"type": "tool_use", "name": "read"}
_KINDS = ("message", "compaction", "branch_summary", "custom_message")


class _Block(Struct, rename="camel"):
    type: str
    text: str = ""
    thinking: str = ""
    thinking_signature: str | None = None
    id: str = ""
    name: str = ""
    arguments: Json = field(default_factory=dict)
    data: str = ""
    mime_type: str = ""


class _Usage(Struct, rename="camel"):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class _Message(Struct, rename="camel"):
    role: str = ""
    content: str | list[_Block] = ""
    model: str | None = None
    usage: _Usage = field(default_factory=_Usage)
    tool_call_id: str = ""
    is_error: bool = False
    command: str = ""
    output: str = ""
    exclude_from_context: bool = False


class _Link(Struct, rename="camel"):
    id: str | None = None
    parent_id: str | UnsetType | None = UNSET


class _Entry(_Link, rename="camel"):
    type: str = ""
    timestamp: datetime | None = None
    message: _Message = field(default_factory=_Message)
    content: str | list[_Block] = ""
    summary: str = ""
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None


def recognises(record: Record) -> bool:
    return record.get("type") == "message" and isinstance(record.get("message"), dict)


def read(records: list[Record]) -> list[Recording]:
    links = [_link(record) for record in records]
    places = {link.id: position for position, link in enumerate(links) if link.id}
    turns: dict[int, Turn] = {}
    for position in _branch(links, places):
        if not isinstance(entry := links[position], _Entry):
            continue
        if entry.type == "compaction":
            first = places.get(entry.first_kept_entry_id or "", entry.first_kept_entry_index or position)
            kept = (turns.get(earlier) for earlier in range(max(first, 0), position))
            summary = Input(text_blocks(entry.summary))
            turns[position] = Reset([summary, *(turn for turn in kept if isinstance(turn, Input | Reply))])
        else:
            turns[position] = _turn(entry)
    replies = {n for n, link in enumerate(links) if isinstance(link, _Entry) and link.message.role == "assistant"}
    notes = _HIDDEN, *abandoned(len(replies - turns.keys()))
    return [assemble("Pi", "anthropic", list(turns.values()), notes=notes, reads_with=_READ)]


def _link(record: Record) -> _Link:
    if record.get("type") in _KINDS:
        return record.read_as(_Entry)
    return record.read_as(_Link) if record.get("parentId") else _Link()


def _branch(links: list[_Link], places: dict[str, int]) -> list[int]:
    """The newest entry's ancestors, oldest first. An entry that names no known parent follows the one before."""
    position = max(n for n, link in enumerate(links) if isinstance(link, _Entry))
    branch = []
    while position >= 0:
        branch.append(position)
        parent = links[position].parent_id
        position = -1 if parent is None else min(places.get(parent or "", position), position - 1)
    return branch[::-1]


def _turn(entry: _Entry) -> Turn:
    message = entry.message
    blocks = _blocks(message.content or entry.content or entry.summary)
    if message.role == "assistant":
        used = message.usage
        usage = Usage(used.input + used.cache_read + used.cache_write, used.cache_read, used.cache_write, used.output)
        return Reply(blocks, seconds(entry.timestamp), message.model, usage)
    if message.role == "toolResult":
        result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": blocks}
        return Input([result | {"is_error": True} if message.is_error else result])
    if message.role == "bashExecution" and not message.exclude_from_context:
        return Input(
            text_blocks(f"<bash-input>{message.command}</bash-input>\n<bash-stdout>{message.output}</bash-stdout>")
        )
    return Input(blocks)


def _blocks(content: str | list[_Block]) -> list[Json]:
    blocks: list[Json] = []
    for block in [_Block("text", content)] if isinstance(content, str) else content:
        if block.type == "toolCall":
            blocks.append({"type": "tool_use", "id": block.id, "name": block.name, "input": block.arguments})
        elif block.type == "image":
            blocks.append(
                {"type": "image", "source": {"type": "base64", "media_type": block.mime_type, "data": block.data}}
            )
        elif block.thinking_signature:
            blocks.append({"type": "thinking", "thinking": block.thinking, "signature": block.thinking_signature})
        elif (text := block.text or block.thinking).strip():
            blocks.append({"type": "text", "text": text})
    return blocks
