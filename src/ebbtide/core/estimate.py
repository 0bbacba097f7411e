"""Token estimates with no tokenizer. The meter scales them by a ratio learned from reported usage."""


def weigh(text: str) -> float:
    """About how many tokens a current tokenizer makes of this text."""
    return len(text.encode("utf-8", "surrogatepass")) / 3.6
