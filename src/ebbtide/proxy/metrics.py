"""Prometheus metrics. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ebbtide.runtime.view import View

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 30, 120)


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"ebbtide_{name}", meaning, labels, registry=registry)

        self._requests = counter("requests", "Requests, by the status that the client got.", "dialect", "status")
        self._history_tokens = counter("history_tokens", "Estimated prompt tokens as the clients sent them.")
        self._view_tokens = counter("view_tokens", "Estimated prompt tokens after compaction.")
        self._edits = counter("edits", "Edits of a view.", "level", "outcome")
        self.retries = counter("retries", "Calls sent again with a smaller or mended view.")
        self.faults = counter("faults", "Failures of ebbtide's own code.")
        self.broken = counter("broken_answers", "Answers that the upstream broke off, or never began.")
        self.in_flight = 0
        gauge = Gauge("ebbtide_requests_in_flight", "Requests being served.", registry=registry)
        gauge.set_function(lambda: self.in_flight)
        self.prepare = Histogram("ebbtide_prepare_seconds", "Time to make a view.", buckets=_SECONDS, registry=registry)

    def count(self, dialect: str, status: int) -> None:
        self._requests.labels(dialect, status).inc()

    def note(self, view: View) -> None:
        self._history_tokens.inc(view.full_tokens)
        self._view_tokens.inc(view.tokens)
        for event in view.events:
            self._edits.labels(event.level, event.outcome).inc()
