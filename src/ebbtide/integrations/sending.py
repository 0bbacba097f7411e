"""`Compactor.call` for the SDKs' clients, whose answer may be a model, a raw HTTP response or a stream."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ebbtide.compactor import CallOptions, Compactor
from ebbtide.dialects import named
from ebbtide.dialects.failures import ProviderError
from ebbtide.dialects.plain import Json, decode
from ebbtide.integrations.streams import Tap
from ebbtide.runtime.view import View


def outcome_of(response: Any) -> Any:
    """An HTTP response that has been read, as `record` takes it."""
    try:
        body = decode(response.content)
    except ValueError:
        body = response.text
    return body if response.is_success else ProviderError(response.status_code, body)


class Sending:
    """One call. `hides_usage` may be changed by `send`, up to the moment that it returns."""

    def __init__(self, compactor: Compactor, request: Json, options: CallOptions) -> None:
        self._compactor, self._request, self._options = compactor, request, options
        self.hides_usage = False

    def run(self, send: Callable[[Json], Any]) -> Any:
        compactor = self._compactor
        view = compactor.prepare(self._request, **self._options)
        while True:
            try:
                answer = send(view.request)
            except Exception as error:
                if (retry := compactor.record(view, error)) is None:
                    raise
                view = retry
                continue
            response = _http_response(answer)
            if response is None:
                outcome = answer
            elif tap := self._tap(view, response):
                tap.open(response)
                outcome = tap.refusal
            else:
                response.read()
                outcome = outcome_of(response)
            if outcome is None or (retry := compactor.record(view, outcome)) is None:
                return answer
            view = retry
            if response is not None:
                response.close()

    async def arun(self, send: Callable[[Json], Awaitable[Any]]) -> Any:
        compactor = self._compactor
        view = await compactor.aprepare(self._request, **self._options)
        while True:
            try:
                answer = await send(view.request)
            except Exception as error:
                if (retry := await compactor.arecord(view, error)) is None:
                    raise
                view = retry
                continue
            response = _http_response(answer)
            if response is None:
                outcome = answer
            elif tap := self._tap(view, response):
                await tap.aopen(response)
                outcome = tap.refusal
            else:
                await response.aread()
                outcome = outcome_of(response)
            if outcome is None or (retry := await compactor.arecord(view, outcome)) is None:
                return answer
            view = retry
            if response is not None:
                await response.aclose()

    def _tap(self, view: View, response: Any) -> Tap | None:
        if not (response.is_success and self._request.get("stream") is True):
            return None
        dialect, finish = named(self._options["dialect"] or ""), partial(self._compactor.record, view)
        # The caller of a background response needs its id at once, however long it then waits in a queue.
        return Tap(dialect, finish, waits=not self._request.get("background"), hides_usage=self.hides_usage)


def _http_response(answer: Any) -> Any:
    """Of a raw response or a stream. A parsed model has none."""
    attributes = getattr(answer, "__dict__", {})
    return attributes.get("http_response") or attributes.get("response")
