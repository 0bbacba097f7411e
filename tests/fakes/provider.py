"""The fake provider: checks a request, counts it, bills the cache, and asks a script for the reply."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, replace

import msgspec

from . import anthropic_wire, chat_wire, gemini_wire, responses_wire
from .cache import PrefixCache, Usage
from .errors import COUNTS_OUTPUT, Invalid, ProviderError, error_body, overflow_error, require
from .prompt import Prompt, digest, dump
from .script import Fault, Reply, Turn, nine_sections

WIRES = {"anthropic": anthropic_wire, "chat": chat_wire, "responses": responses_wire, "gemini": gemini_wire}
DIALECTS = tuple(WIRES)


def encode(value):
    """JSON as an SDK would send it."""
    return msgspec.json.encode(value, enc_hook=lambda m: m.model_dump(mode="json", by_alias=True, exclude_unset=True))


def plain(value):
    return msgspec.json.decode(encode(value))


@dataclass
class Exchange:
    dialect: str
    raw: bytes
    headers: dict
    path: str = ""
    request: dict | None = None
    prompt: Prompt | None = None
    is_summary: bool = False
    fault: Fault | None = None
    usage: Usage | None = None
    response: dict | None = None
    error: ProviderError | None = None


class FakeProvider:
    def __init__(
        self,
        dialect="anthropic",
        agent=lambda turn: Reply("OK."),
        *,
        window=200_000,
        summarizer=nine_sections,
        overflow=None,
        overflow_in_stream=False,
        max_bytes=None,
        bytes_per_token=4,
        cache_minimum=1_024,
        reports_usage=True,
        clock=time.time,
        keeps_bodies=True,
    ):
        self.dialect = dialect
        self.agent = agent
        self.summarizer = summarizer
        self.window = window
        self.overflow = overflow
        self.overflow_in_stream = overflow_in_stream
        self.max_bytes = max_bytes
        self.bytes_per_token = bytes_per_token
        self.reports_usage = reports_usage
        self.keeps_bodies = keeps_bodies
        self.faults = []
        self.exchanges = []
        self._cache = PrefixCache(clock, cache_minimum)
        self._given = Counter()
        self._lock = threading.Lock()

    @property
    def calls(self):
        """The agent's requests that were answered."""
        return [e for e in self.exchanges if e.usage and not e.is_summary]

    @property
    def summaries(self):
        return [e for e in self.exchanges if e.is_summary]

    @property
    def rejected(self):
        """Errors that the requests earned, as against scripted faults."""
        return [e.error for e in self.exchanges if e.error and e.error.kind != "fault"]

    @property
    def rewrites(self):
        """Indexes into `calls` of the requests that do not extend the one before."""
        prompts = [exchange.prompt for exchange in self.calls]
        return [i for i in range(1, len(prompts)) if not prompts[i].extends(prompts[i - 1])]

    def send(self, request):
        exchange = self.exchange(self.dialect, *self._as_sent(request))
        if exchange.error:
            raise exchange.error
        if exchange.fault and (exchange.fault.die_after, exchange.fault.stall_after) != (None, None):
            raise ConnectionError("Server disconnected without sending a response.")
        return exchange.response

    async def asend(self, request):
        return self.send(request)

    def read(self, request):
        """The request as the model would see it. Raises if it is invalid; records nothing and ignores the window."""
        exchange = Exchange(self.dialect, *self._as_sent(request))
        self.check(exchange)
        return exchange.prompt

    def _as_sent(self, request):
        """Turn an SDK's keyword arguments into a body and headers."""
        body = {**request, **(request.get("extra_body") or {})}
        headers = {name.lower(): value for name, value in (body.pop("extra_headers", None) or {}).items()}
        if betas := body.pop("betas", None):
            headers["anthropic-beta"] = ",".join(betas)
        for name in ("extra_body", "timeout"):
            body.pop(name, None)
        try:
            return encode(body), headers
        except UnicodeEncodeError:
            return b'"\\ud800"', headers

    def exchange(self, dialect, raw, headers, path="", model=None):
        exchange = Exchange(dialect, raw, headers, path)
        self.exchanges.append(exchange)
        try:
            self.check(exchange, model)
            self._suffer(exchange)
            self._fit(exchange)
            self._answer(exchange)
        except ProviderError as error:
            exchange.error = error
        whole = replace(exchange)
        if not self.keeps_bodies:
            exchange.raw, exchange.request, exchange.prompt, exchange.response = b"", None, None, None
        return whole

    def check(self, exchange, model=None):
        dialect, wire = exchange.dialect, WIRES[exchange.dialect]
        if len(exchange.raw) > (self.max_bytes or wire.MAX_BYTES):
            raise ProviderError(413, error_body(dialect, 413), kind="too_large")
        prompt = Prompt(self.bytes_per_token)
        try:
            exchange.request = msgspec.json.decode(exchange.raw) | ({"model": model} if model else {})
            wire.read(exchange.request, prompt, exchange.headers)
            require(prompt.images <= wire.MAX_IMAGES, f"Too much media: {prompt.images} images > {wire.MAX_IMAGES}")
        except (Invalid, msgspec.DecodeError, KeyError, TypeError, AttributeError) as error:
            message = str(error) if isinstance(error, Invalid) else f"The request body is malformed: {error!r}"
            raise ProviderError(400, error_body(dialect, 400, message), kind="invalid") from error
        exchange.prompt, exchange.is_summary = prompt, prompt.asks_for_summary

    def _suffer(self, exchange):
        wanted = ("any", "summary" if exchange.is_summary else "agent")
        with self._lock:
            fault = exchange.fault = next((fault for fault in self.faults if fault.on in wanted), None)
            if not fault:
                return
            self.faults.remove(fault)
        time.sleep(fault.delay)
        if fault.status:
            raise ProviderError(fault.status, error_body(exchange.dialect, fault.status, fault.message), fault.headers)

    def _fit(self, exchange):
        wording, prompt = self.overflow or exchange.dialect, exchange.prompt
        output = prompt.max_output if wording in COUNTS_OUTPUT else 0
        if wording != "truncate" and prompt.tokens + output > self.window:
            raise overflow_error(wording, prompt.tokens, self.window, output)

    def _answer(self, exchange):
        request, prompt = exchange.request, exchange.prompt
        bill = self._cache.at_markers if exchange.dialect == "anthropic" else self._cache.implicitly
        with self._lock:
            read, written = bill(request.get("model"), prompt)
            index = self._given[exchange.is_summary]
            self._given[exchange.is_summary] += 1
        reply = (self.summarizer if exchange.is_summary else self.agent)(Turn(index, request, prompt))
        if reply.thinking is None and prompt.thinks:
            reply = replace(reply, thinking=f"Thinking over step {index}.")
        output = prompt.count(dump([reply.text, reply.thinking, reply.calls]))
        truncated = prompt.tokens > self.window
        exchange.usage = (
            Usage(self.window // 2, 0, 0, output) if truncated else Usage(prompt.tokens, read, written, output)
        )
        tag = digest(prompt.pieces[-1].prefix, str(index))
        exchange.response = plain(WIRES[exchange.dialect].respond(request, prompt, reply, exchange.usage, tag))
        if not self.reports_usage:
            exchange.response.pop("usageMetadata" if exchange.dialect == "gemini" else "usage")
