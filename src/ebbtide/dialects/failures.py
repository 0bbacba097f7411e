"""What a provider's refusal means."""

import re
from typing import Any, Literal

from ebbtide.core.conversation import as_text
from ebbtide.core.effects import Overflow
from ebbtide.dialects.plain import field, plain

Refusal = Overflow | Literal["binding", "modified"]
"""Too large; thinking that is bound to another prefix; or a newest reply whose thinking must not be touched."""

_NOT_OVERFLOW = r"per min|\bTPM\b|rate.?limit|RESOURCE_EXHAUSTED|please wait|string_above_max_length"
_TOO_MUCH_MEDIA = r"request_too_large|too (?:much media|many images)|many-image requests|image exceeds \d+ MB"
_N, _M = r"(?P<tokens>\d[\d,]*)", r"(?P<window>\d[\d,]*)"
_OUTPUT = "(?P<output>)"
_WORDINGS = (
    rf"prompt is too long: {_N} tokens > {_M}",
    rf"exceed context limit: {_N} \+ \d+ > {_M}{_OUTPUT}",
    rf"configured limit of {_M} tokens\. Your messages resulted in {_N}",
    rf"context length is {_M} tokens.{{0,80}}?\({_N} in (?:the|your) (?:messages|prompt){_OUTPUT}",
    rf"context length is {_M} tokens\. However, you requested{_OUTPUT}",
    rf"context length is {_M} tokens(?:.{{0,40}}?(?:resulted in|has) {_N})?",
    rf"input token count \({_N}\) exceeds the maximum number of tokens allowed \({_M}\)",
    rf"n_prompt_tokens\W+{_N}\W+n_ctx\W+{_M}",
    rf"n_ctx\W+{_M}\W+n_prompt_tokens\W+{_N}",
    rf"\({_N} tokens\) exceeds the available context size \({_M} tokens\)",
    r"context_length_exceeded|exceed_context_size_error|prompt (?:is )?too long|input is too long|exceed context limit|"
    r"exceeds the (?:context window|available context size|maximum number of tokens)|greater than the context length",
)


class ProviderError(Exception):
    """An HTTP error from a provider, for callers that have no SDK exception to hand to `record`."""

    def __init__(self, status_code: int, body: Any) -> None:
        super().__init__(f"HTTP {status_code}: {body}")
        self.status_code, self.body = status_code, body


def error_in(outcome: Any) -> bool:
    """Whether this is an exception, or a response that reports one."""
    return isinstance(outcome, BaseException) or bool(field(outcome, "error")) or field(outcome, "type") in _FAILED


_FAILED = ("error", "response.failed")


def refusal(error: Any) -> Refusal | None:
    """What an exception or an error body asks us to mend, if anything."""
    response = field(error, "response")
    codes = (field(error, "status_code"), field(error, "code"), field(error, "status"), field(response, "status_code"))
    status = next((code for code in codes if type(code) is int), None)
    if isinstance(error, BaseException):
        text = f"{error} {field(error, 'body') or ''} {codes[1] or ''} {_text_of(response)}"
    else:
        text = as_text(plain(field(error, "error") or field(response, "error") or error))
    text = text[:8_000]
    if status in (401, 402, 403, 429, 529) or re.search(_NOT_OVERFLOW, text, re.IGNORECASE):
        return None
    if "bound to a different conversation" in text:
        return "binding"
    if "cannot be modified" in text and "thinking" in text:
        return "modified"
    for wording in _WORDINGS:
        if match := re.search(wording, text, re.IGNORECASE):
            found = match.groupdict()
            window, tokens = (int((found.get(key) or "0").replace(",", "")[:10]) for key in ("window", "tokens"))
            return Overflow(window, tokens, "output" in found)
    return Overflow(in_bytes=True) if status == 413 or re.search(_TOO_MUCH_MEDIA, text, re.IGNORECASE) else None


def _text_of(response: Any) -> str:
    try:
        return str(field(response, "text") or "")
    except RuntimeError:  # an HTTP client's streamed body that was never read
        return ""
