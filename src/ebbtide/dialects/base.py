"""A dialect is a lens: it reads a wire format as the core's messages, and writes edits into copies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from msgspec import Raw, structs

from ebbtide.core import identity
from ebbtide.core.conversation import Envelope, Message, Part, as_text, result_part
from ebbtide.core.effects import Reply, Summarise
from ebbtide.core.estimate import weigh
from ebbtide.core.events import Usage
from ebbtide.dialects import media
from ebbtide.dialects.plain import Json, decode_plain, essence, plain
from ebbtide.errors import InvalidRequestError
from ebbtide.policy import Policy

Request = Mapping[str, Any]

_TRANSPORT = ("extra_headers", "extra_query", "extra_body", "timeout")


class Dialect(ABC):
    name: ClassVar[str]
    list_key: ClassVar[str] = "messages"
    """The request's field that holds the messages."""
    envelope_keys: ClassVar[tuple[str, ...]]
    """The fields that `envelope` reads."""
    watched: ClassVar[tuple[str, ...]] = ()
    """For messages that are objects: the only attributes in which a change in place matters. None named means all."""
    routing_keys: ClassVar[tuple[str, ...]] = ("model",)
    """The fields that a request without the conversation still needs."""

    def split(self, request: Request) -> tuple[list[Any], list[Any]]:
        """The leading messages that are the system prompt, and the history."""
        messages = request.get(self.list_key)
        if not isinstance(messages, (list, tuple)):
            raise InvalidRequestError(f"not a request in the {self.name} format: {self.list_key!r} must be a list")
        count = 0
        while count < len(messages) and self.is_system(messages[count]):
            count += 1
        if not count and type(messages) is list:
            return [], messages
        return list(messages[:count]), list(messages[count:]) if type(messages) is not list else messages[count:]

    def is_system(self, message: Any) -> bool:
        return False

    def join(self, request: Request, messages: list[Any]) -> Json:
        """A copy of the request with these messages, the leading ones included."""
        return {**request, self.list_key: messages}

    def is_delta(self, request: Request) -> bool:
        """Whether the server holds the history, and the request only what is new."""
        return False

    def asks_provider_to_compact(self, request: Request) -> bool:
        return False

    def plain(self, message: Any) -> Any:
        """What `read` is given for a message that is not plain JSON."""
        return plain(message)

    @abstractmethod
    def envelope(self, fields: Json, lead: list[Any]) -> Envelope:
        """`fields` holds those of `envelope_keys` that the request has, as plain JSON."""

    def cache_seconds(self, marker: Any) -> float | None:
        """The lifetime that a marker asks for, if it is not the usual one."""
        return None

    def max_media(self, window: int) -> int:
        """How many images and pages a model with this window takes."""
        return 1_500

    @abstractmethod
    def read(self, message: Any) -> Message: ...

    @abstractmethod
    def edit(self, message: Any, texts: Mapping[int, str], drop_thinking: bool) -> Any:
        """A copy in which the parts at these positions hold only these texts."""

    @abstractmethod
    def say(self, blocks: Sequence[tuple[str, Any]], attached: Sequence[Any] = ()) -> Any:
        """A user-role message of these texts, each with a cache marker or None."""

    def remnant(self, message: Any) -> list[Any]:
        """What stays of a lasting message when its span is folded."""
        return [message.copy() if type(message) is Raw else message]  # a Raw would keep its whole request alive

    def adorn(self, request: Json, policy: Policy) -> Json:
        """Add the request fields that the policy asks for."""
        return request

    def adorns(self, fields: Json, policy: Policy) -> bool:
        return policy.system_note

    @abstractmethod
    def summary_request(self, request: Request, view: list[Any] | None, unsent: int, ask: Summarise) -> Json:
        """`view` is the conversation to fork, whose last `unsent` messages are in no cache; or None for no fork."""

    def bare(self, request: Request) -> Json:
        return {key: request[key] for key in (*self.routing_keys, *_TRANSPORT) if key in request}

    @abstractmethod
    def usage(self, response: Any) -> Usage | None: ...

    @abstractmethod
    def reply(self, response: Json) -> Reply:
        """A response to a summary request."""

    def absorb(self, seen: Json, event: Json) -> None:
        """Gather a stream's event into `seen`, which `usage` and `record` then take as the response."""
        if event.get("usage"):
            seen["usage"] = event["usage"]
        if event.get("error"):
            seen["error"] = event["error"]

    def define_tool(self, name: str, description: str, schema: Json) -> Any:
        raise NotImplementedError

    def reply_of(self, call: Any) -> Any:
        """A message that holds only this tool call."""
        return call

    def answer_tool(self, call: Json, text: str) -> Any:
        """The block or message that carries a tool's result."""
        raise NotImplementedError

    def error_body(self, status: int, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def fixed_part(system: Any, tools: Any) -> Json:
    """The weight and the digest of a system prompt and tools, as fields of an `Envelope`."""
    system, tools = essence(system), essence(tools or [])
    loaded = [tool for tool in tools if not (isinstance(tool, dict) and tool.get("defer_loading"))]
    tools_weight = weigh(as_text(loaded)) if loaded else 0
    weight = sum(map(weigh, _strings(system))) + tools_weight + 8
    return {"weight": weight, "tools_weight": tools_weight, "digest": identity.digest([system, tools])}


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def result_of(id: str, content: Any, failed: bool = False) -> Part:
    """A tool's result from a string or a list of blocks."""
    if type(content) is str:
        return result_part(id, content, failed)
    if not (isinstance(content, list) and all(isinstance(block, dict) for block in content)):
        return result_part(id, "" if content is None else as_text(content), failed)
    texts = [block["text"] for block in content if is_text(block)]
    part = result_part(id, "\n".join(texts), failed)
    if len(texts) == len(content):
        return part
    others = [essence(block) for block in content if not is_text(block)]
    sizes = [media.measure(block) for block in others]
    weight, count, size = (sum(column) for column in zip(*sizes, strict=True))
    return structs.replace(part, weight=part.weight + weight, attached=others, media=int(count), media_bytes=int(size))


def is_text(block: Json) -> bool:
    return isinstance(block.get("text"), str) and block.get("type") in ("text", "input_text", "output_text", None)


def arguments_of(value: Any) -> Json:
    """A call's arguments, which may be JSON text that a model wrote badly."""
    if isinstance(value, dict):
        return value
    if isinstance(value, str):
        try:
            parsed = decode_plain(value.encode("utf-8", "surrogatepass") or b"{}")
        except ValueError:
            parsed = None
        return parsed if isinstance(parsed, dict) else {"input": value}
    return {} if value is None else {"input": value}


def without(request: Request, *keys: str) -> Json:
    return {key: value for key, value in request.items() if key not in keys}
