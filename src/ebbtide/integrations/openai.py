"""The OpenAI SDK, for Chat Completions and Responses: `client = with_compaction(openai.OpenAI())`.

It attaches above the SDK's own walk of the request, which is slow, so that only the view is walked.
"""

from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any, TypeVar

from ebbtide.compactor import Compactor
from ebbtide.dialects import CHAT, RESPONSES, Dialect
from ebbtide.dialects.plain import Json
from ebbtide.errors import SettingsError
from ebbtide.integrations.attachment import Attachment, Scope
from ebbtide.integrations.clients import for_summary, keeping
from ebbtide.integrations.extras import needs
from ebbtide.integrations.sending import Sending

with needs("openai"):
    import openai

Client = TypeVar("Client", bound=openai.OpenAI | openai.AsyncOpenAI)


def with_compaction(client: Client, compactor: Compactor | None = None, *, scope: Scope = "") -> Client:
    """A copy of the client, sync or async, whose `create`, `parse` and `stream` calls stay inside the window.

    `scope` is the tenant, or a function of no arguments that returns it.
    """
    if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
        raise SettingsError(f"expected an OpenAI client, not {type(client).__name__}")
    attached: Client = keeping(client, partial(_equip, Attachment(compactor, scope, tools=False)))
    return attached


def _equip(attachment: Attachment, client: Any) -> None:
    """`stream`, `with_raw_response` and `with_streaming_response` all call these two methods."""
    for resource, dialect in (client.chat.completions, CHAT), (client.responses, RESPONSES):
        endpoint = _Endpoint(attachment, dialect, resource.create)
        wrap = endpoint.wrap_async if isinstance(client, openai.AsyncOpenAI) else endpoint.wrap
        resource.create, resource.parse = wrap(resource.create), wrap(resource.parse)


class _Endpoint:
    def __init__(self, attachment: Attachment, dialect: Dialect, create: Callable[..., Any]) -> None:
        self._attachment, self._dialect, self._create = attachment, dialect, create
        self._asks_for_usage = dialect is CHAT
        """A Chat stream reports usage only on request. Some compatible servers refuse that request."""

    def wrap(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def compacting(**arguments: Any) -> Any:
            def send(request: Json) -> Any:
                try:
                    return method(**self._counted(sending, request))
                except openai.APIStatusError as error:
                    if not self._refused_usage(sending, error):
                        raise
                return method(**request)

            if not arguments.get(self._dialect.list_key):
                return method(**arguments)
            sending = self._sending(arguments)
            return sending.run(send)

        return compacting

    def wrap_async(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        async def compacting(**arguments: Any) -> Any:
            async def send(request: Json) -> Any:
                try:
                    return await method(**self._counted(sending, request))
                except openai.APIStatusError as error:
                    if not self._refused_usage(sending, error):
                        raise
                return await method(**request)

            if not arguments.get(self._dialect.list_key):
                return await method(**arguments)
            sending = self._sending(arguments)
            return await sending.arun(send)

        return compacting

    def _sending(self, arguments: Json) -> Sending:
        request = {key: value for key, value in arguments.items() if not isinstance(value, openai.Omit)}
        for key in self._dialect.list_key, "tools":
            if isinstance(given := request.get(key), Iterable) and not isinstance(given, list | str | dict):
                request[key] = list(given)
        return Sending(self._attachment.compactor, request, self._attachment.options(self._dialect, self._summarize))

    def _summarize(self, request: Json) -> Any:
        return self._create(**{**request, "extra_headers": for_summary(request.get("extra_headers"))})

    def _counted(self, sending: Sending, request: Json) -> Json:
        options = request.get("stream_options") or {}
        sending.hides_usage = self._asks_for_usage and bool(request.get("stream")) and not options.get("include_usage")
        return {**request, "stream_options": {**options, "include_usage": True}} if sending.hides_usage else request

    def _refused_usage(self, sending: Sending, error: openai.APIStatusError) -> bool:
        named = "stream_options" in str(error) or "include_usage" in str(error)
        if not (sending.hides_usage and named and error.status_code in (400, 422)):
            return False
        self._asks_for_usage = sending.hides_usage = False
        return True
