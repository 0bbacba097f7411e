"""Anthropic's thinking signatures. Each one carries what it is bound to, so checking needs no state."""

import re

from .errors import Invalid, require
from .prompt import digest

THINKING = ("thinking", "redacted_thinking")
_UNCHECKED_MODELS = re.compile(r"claude-(3|(opus|sonnet|haiku)-4|(opus|sonnet|fable|mythos)-5($|-\d{8}))")
_SIGNATURE = re.compile(r"sig\.(\w{16})\.(\w{16})\.(\w*)\.(\d+)\.(\d+)")


def checks_binding(model):
    return not _UNCHECKED_MODELS.search(model)


class Chain:
    """Follows a prompt from its start: all that is not thinking, and the thinking that has been accepted."""

    def __init__(self, *, checked, drops):
        self.checked = checked
        self.drops = drops
        self.dropped = []
        self._prefix = ""
        self._previous = ""
        self._count = 0

    def follow(self, key):
        self._prefix = digest(self._prefix, key)

    def sign(self, text, siblings=1):
        signature = f"sig.{digest(text)}.{digest(self._prefix)}.{self._previous}.{self._count}.{siblings}"
        self._keep(signature)
        return signature

    def accepts(self, block, path, latest_siblings):
        """False if the block is to be dropped. `latest_siblings` is None outside the latest assistant message."""
        signature = block.get("signature") or block.get("data") or ""
        corrupt = f"{path}: Invalid `signature` in `thinking` block."
        match = _SIGNATURE.fullmatch(signature)
        require(match, corrupt)
        text, prefix, previous, count, siblings = match.groups()
        intact = text == digest(block.get("thinking", ""))
        require(
            latest_siblings is None or (intact and latest_siblings == int(siblings)),
            f"{path}: `thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified.",
        )
        require(intact, corrupt)
        # Thinking may be removed from the start; it may not be removed from the middle, or come back.
        in_order = self._count == 0 or (previous == self._previous and self._count <= int(count))
        if not self.checked or (prefix == digest(self._prefix) and in_order):
            self._keep(signature)
            return True
        if not self.drops:
            raise Invalid(f"{corrupt} The block is bound to a different conversation.")
        self.dropped.append(path)
        return False

    def _keep(self, signature):
        self._previous = digest(signature)
        self._count += 1
