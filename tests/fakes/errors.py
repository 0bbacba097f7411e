"""Refusals, in each provider's shape and words."""


class ProviderError(Exception):
    def __init__(self, status_code, body, headers=None, kind="fault"):
        super().__init__(f"Error code: {status_code} - {body}")
        self.status_code = status_code
        self.body = body
        self.headers = headers or {}
        self.kind = kind  # "invalid", "overflow", "too_large" or "fault"


class Invalid(Exception):
    """A broken rule, before it is given a dialect's body."""


def require(condition, message):
    if not condition:
        raise Invalid(message)


_ANTHROPIC_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_GEMINI_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
_OPENAI_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}
_MESSAGES = {
    401: "The token has expired.",
    413: "Request exceeds the maximum allowed number of bytes.",
    429: "Request too large for this model on tokens per min (TPM): Limit 30000, Requested 45000.",
    529: "Overloaded",
}


def error_body(dialect, status, message=None, code=None):
    message = message or _MESSAGES.get(status, "Internal server error")
    if dialect == "anthropic":
        error = {"type": _ANTHROPIC_TYPES.get(status, "api_error"), "message": message}
        return {"type": "error", "error": error, "request_id": "req_fake"}
    if dialect == "gemini":
        return {"error": {"code": status, "message": message, "status": _GEMINI_STATUSES.get(status, "INTERNAL")}}
    kind = "tokens" if status == 429 else "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code or _OPENAI_CODES.get(status)}}


# name: (body shape, code, text). n is the prompt, m the window, k the output asked for, t their total.
OVERFLOW_WORDINGS = {
    "anthropic": ("anthropic", None, "prompt is too long: {n} tokens > {m} maximum"),
    "anthropic-old": (
        "anthropic",
        None,
        "input length and `max_tokens` exceed context limit: {n} + {k} > {m}, decrease input length or `max_tokens`",
    ),
    "chat": (
        "chat",
        "context_length_exceeded",
        "Input tokens exceed the configured limit of {m} tokens. Your messages resulted in {n} tokens.",
    ),
    "chat-old": (
        "chat",
        "context_length_exceeded",
        "This model's maximum context length is {m} tokens. However, your messages resulted in {n} tokens.",
    ),
    "responses": ("chat", "context_length_exceeded", "Your input exceeds the context window of this model."),
    "gemini": ("gemini", None, "The input token count ({n}) exceeds the maximum number of tokens allowed ({m})."),
    "bedrock": ("bare", None, "Input is too long for requested model."),
    "vllm": (
        "chat",
        400,
        "This model's maximum context length is {m} tokens. However, you requested {k} output tokens and your "
        "prompt contains at least {bound} input tokens",
    ),
    "llama.cpp": ("llama.cpp", 400, "request ({n} tokens) exceeds the available context size ({m} tokens)"),
    "ollama": ("chat", None, "prompt too long; exceeded max context length by {excess} tokens"),
    "openrouter": (
        "chat",
        400,
        "This endpoint's maximum context length is {m} tokens. However, you requested about {t} tokens",
    ),
    "deepseek": (
        "chat",
        "invalid_request_error",
        "This model's maximum context length is {m} tokens. However, you requested {t} tokens "
        "({n} in the messages, {k} in the completion).",
    ),
    "lmstudio": (
        "string",
        None,
        "The number of tokens to keep from the initial prompt is greater than the context length.",
    ),
}
COUNTS_OUTPUT = {"anthropic-old", "vllm", "openrouter", "deepseek"}


def overflow_error(wording, tokens, window, output):
    shape, code, text = OVERFLOW_WORDINGS[wording]
    message = text.format(
        n=tokens, m=window, k=output, t=tokens + output, bound=window - output + 1, excess=tokens - window
    )
    if shape == "bare":
        body = {"message": message}
    elif shape == "string":
        body = {"error": message}
    elif shape == "llama.cpp":
        sizes = {"n_prompt_tokens": tokens, "n_ctx": window}
        body = {"error": {"code": code, "message": message, "type": "exceed_context_size_error", **sizes}}
    else:
        body = error_body(shape, 400, message, code)
    return ProviderError(400, body, kind="overflow")
