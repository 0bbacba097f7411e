"""One scripted conversation against the fake provider, whose cache and counts owe nothing to ebbtide."""

from msgspec import Struct

from ebbtide import Compactor
from ebbtide.core.events import Usage
from ebbtide.replay.billing import Bill
from ebbtide.replay.logs import Call, Recording
from ebbtide.runtime import catalogue
from tests.fakes import FakeProvider, Host, tool_loop
from tests.fakes.host import output_of
from tests.replay.samples import MODEL, START

WINDOW = 60_000
MODELS = {"anthropic": MODEL, "responses": "gpt-5.6"}


class Lived(Struct):
    provider: FakeProvider
    recording: Recording

    def bill(self):
        prices = catalogue.lookup(self.recording.calls[0].model).prices
        return Bill.added(Bill.of(usage_of(exchange), prices) for exchange in self.provider.exchanges).total


def usage_of(exchange):
    return Usage(exchange.usage.total, exchange.usage.read, exchange.usage.written, exchange.usage.output)


def converse(store, dialect="anthropic", *, policy=None, rounds=70, pause=0, start=START, task="Fix it.", **options):
    """With no store, nothing is compacted. There is a `pause` in seconds before every 25th call."""
    now, calls = [start], []
    provider = FakeProvider(dialect, tool_loop(rounds), window=10**6, clock=lambda: now[0])
    caching = {"cache_control": {"type": "ephemeral"}} if dialect == "anthropic" else {}
    host = Host(dialect, model=MODELS[dialect], **caching).say(task)
    compactor = store and Compactor(window=WINDOW, store=store, policy=policy, clock=lambda: now[0])

    def send(request):
        now[0] += 5 + pause * (len(calls) % 25 == 24)
        if not compactor:
            response = provider.send(request)
        elif options.get("purpose") == "shadow":
            view = compactor.prepare(request, **options)
            compactor.record(view, response := provider.send(request))
        else:
            response = compactor.call(provider.send, request, **options)
        said = len(host.wire.said(response))
        length = len(host.history)
        calls.append(Call(length, length + said, now[0], MODELS[dialect], usage_of(provider.calls[-1])))
        return response

    host.run(send, lambda call: output_of(call, 80))
    if compactor:
        compactor.close()
    return Lived(provider, Recording("test", dialect, host.fields, host.history, calls))
