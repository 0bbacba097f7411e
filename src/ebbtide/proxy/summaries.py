"""Asks the conversation's own upstream for a summary, with the credentials of the call that is waiting for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ebbtide.dialects import sse
from ebbtide.dialects.base import without
from ebbtide.dialects.failures import ProviderError
from ebbtide.proxy import bodies, upstream
from ebbtide.proxy.endpoints import Endpoint
from ebbtide.proxy.routes import CHATGPT_HEADER


@dataclass(slots=True)
class Summarizer:
    client: upstream.Upstream
    endpoint: Endpoint
    url: str
    headers: Mapping[str, str]

    async def send(self, request: dict[str, Any]) -> dict[str, Any]:
        url, headers = self.url, upstream.for_another_body(self.headers, repeats=True) | {"accept": "application/json"}
        if self.endpoint.model:
            path, _, query = url.partition("?")
            url = f"{path.removesuffix(self.endpoint.tail)}/models/{request['model']}:generateContent"
            if kept := [part for part in query.split("&") if part and not part.startswith("alt=")]:
                url += f"?{'&'.join(kept)}"
            request = without(request, "model")
        # The ChatGPT backend only streams, and takes no output limit.
        if streams := CHATGPT_HEADER in headers:
            request = without(request, "max_output_tokens") | {"stream": True}
            headers["accept"] = "text/event-stream"
        with await self.client.send("POST", url, headers, bodies.encode(request)) as response:
            data = await response.content.read()
        answer = _gathered(data) if streams and response.ok else sse.json_object(data)
        if not response.ok or answer is None:
            raise ProviderError(response.status, answer or data.decode(errors="replace"))
        return answer


def _gathered(stream: bytes) -> dict[str, Any] | None:
    """A Responses stream as the response that it stands for."""
    events = [event for frame in sse.frames(stream) if (event := sse.payload(frame))]
    if not events or events[-1].get("type") not in ("response.completed", "response.incomplete", "response.failed"):
        return None
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return {**events[-1]["response"], "output": items}
