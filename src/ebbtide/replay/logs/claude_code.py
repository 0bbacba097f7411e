"""Claude Code's session logs: a tree of records, in which one response spans several."""

from datetime import datetime

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from ebbtide.core.events import Usage
from ebbtide.replay.logs.recording import Json, Recording
from ebbtide.replay.logs.records import Record, seconds
from ebbtide.replay.logs.turns import Input, Reply, Reset, Turn, abandoned, assemble, text_blocks

_HIDDEN = "Claude Code does not log its system prompt, memory files, or the reminders and hook output that it adds."
_READ = {"type": "tool_use", "name": "Read"}


class _Written(Struct):
    ephemeral_1h_input_tokens: int = 0


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: _Written | None = None


class _Message(Struct):
    content: str | list[Json]
    id: str | None = None
    model: str | None = None
    usage: _Usage | None = None


class _Link(Struct, rename="camel"):
    type: str = ""
    subtype: object = None
    uuid: str | None = None
    parent_uuid: str | UnsetType | None = UNSET
    logical_parent_uuid: str | None = None
    is_sidechain: bool | None = False
    agent_id: str | None = None


class _Entry(_Link, rename="camel", kw_only=True):
    message: _Message
    timestamp: datetime | None = None
    is_meta: bool | None = False
    is_compact_summary: bool | None = False

    def ids(self, kind: str, key: str) -> set[str]:
        return {str(block.get(key)) for block in text_blocks(self.message.content) if block.get("type") == kind}


_Tree = list[tuple[_Link, int | None]]


def recognises(record: Record) -> bool:
    return record.get("type") in ("user", "assistant") and record.get("message") is not None


def read(records: list[Record]) -> list[Recording]:
    main: list[Recording] = []
    agents: list[Recording] = []
    for tree in _trees(records):
        live = _live(tree)
        turns = _turns(live)
        left_out = _count_replies([link for link, _ in tree]) - _count_replies(live)
        part = f"sub-agent {len(agents) + 1}" if tree[0][0].is_sidechain else f"session {len(main) + 1}" * bool(main)
        notes = _HIDDEN, *abandoned(left_out)
        recording = assemble(
            "Claude Code", "anthropic", turns, head=_head(live), part=part, notes=notes, reads_with=_READ
        )
        if recording.calls:
            (agents if tree[0][0].is_sidechain else main).append(recording)
    return main + agents


def _trees(records: list[Record]) -> list[_Tree]:
    """Each conversation's records with the position of their parents. A missing parent is the record before."""
    trees: list[_Tree] = []
    places: dict[str | UnsetType | None, tuple[_Tree, int]] = {}
    newest: dict[object, tuple[_Tree, int]] = {}
    for record in records:
        if not recognises(record) and not isinstance(record.get("uuid"), str):
            continue
        link = record.read_as(_Entry if recognises(record) else _Link)
        if link.uuid in places:  # a resumed session writes its records again
            continue
        agent = link.is_sidechain and (link.agent_id or True)
        parent = places.get(link.parent_uuid or link.logical_parent_uuid)
        if parent and bool(parent[0][0][0].is_sidechain) != bool(agent):
            parent = None
        if parent is None and not _opens_conversation(link):
            parent = newest.get(agent or False)
        tree, position = parent or ([], None)
        if not tree:
            trees.append(tree)
        newest[agent or False] = tree, len(tree)
        if link.uuid:
            places[link.uuid] = tree, len(tree)
        tree.append((link, position))
    return trees


def _opens_conversation(link: _Link) -> bool:
    if not isinstance(link, _Entry) or link.type != "user" or link.is_compact_summary:
        return False
    return link.parent_uuid is None and not link.ids("tool_result", "tool_use_id")


def _live(tree: _Tree) -> list[_Link]:
    """The newest message's ancestors, and what parallel calls left on false forks beside them."""
    position = max((n for n, (link, _) in enumerate(tree) if isinstance(link, _Entry)), default=None)
    chosen: set[int | None] = set()
    while position is not None:
        chosen.add(position)
        position = tree[position][1]
    responses = {link.message.id for n, (link, _) in enumerate(tree) if n in chosen and isinstance(link, _Entry)}
    asked: set[str] = set()
    beside: set[int | None] = set()
    for position, (link, parent) in enumerate(tree):
        if not isinstance(link, _Entry):
            continue
        if position not in chosen and (
            (link.message.id and link.message.id in responses)
            or not asked.isdisjoint(link.ids("tool_result", "tool_use_id"))
            or (link.is_meta and parent in beside)
        ):
            beside.add(position)
        if position in chosen or position in beside:
            asked |= link.ids("tool_use", "id")
    return [link for n, (link, _) in enumerate(tree) if n in chosen or n in beside]


def _head(links: list[_Link]) -> Json:
    """The usage shows whether the session paid for the one-hour cache."""
    usages = (link.message.usage for link in links if isinstance(link, _Entry))
    long = any(usage and usage.cache_creation and usage.cache_creation.ephemeral_1h_input_tokens for usage in usages)
    return {"cache_control": {"type": "ephemeral", "ttl": "1h"}} if long else {}


def _is_reply(entry: _Entry) -> bool:
    return entry.type == "assistant" and entry.message.model != "<synthetic>"


def _count_replies(links: list[_Link]) -> int:
    return len({link.message.id or id(link) for link in links if isinstance(link, _Entry) and _is_reply(link)})


def _turns(links: list[_Link]) -> list[Turn]:
    turns: list[Turn] = []
    reply, reply_id = Reply([]), None
    for link in links:
        if not isinstance(link, _Entry):
            if link.subtype == "compact_boundary":
                turns.append(Reset([]))
            continue
        message, blocks = link.message, text_blocks(link.message.content)
        if link.type == "user":
            turns.append(Reset([Input(blocks)]) if link.is_compact_summary else Input(blocks))
        elif _is_reply(link):
            if message.id is None or message.id != reply_id:
                reply, reply_id = Reply([], seconds(link.timestamp), message.model), message.id
                turns.append(reply)
            reply.parts += blocks
            if message.usage:
                usage = _usage(message.usage)
                reply.usage = replace(usage, output=max(usage.output, reply.usage.output if reply.usage else 0))
    return turns


def _usage(usage: _Usage) -> Usage:
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return Usage(usage.input_tokens + read + written, read, written, usage.output_tokens)
