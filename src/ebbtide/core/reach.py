"""What a tool's result shows of whether the agent can read the store's files."""

import re

from ebbtide.core.conversation import Part
from ebbtide.core.toolbox import names_folder

_UNREACHABLE = re.compile(
    r"no such file|does not exist|not found|permission denied|access denied|not permitted|not allowed|outside|enoent",
    re.IGNORECASE,
)


def reached(result: Part, call: Part, folder: str) -> bool | None:
    """Whether this call could read a stored file. None if it did not try, or failed for another reason."""
    if not names_folder(call, folder):
        return None
    lines = result.text.splitlines() if len(result.text) <= 1_000 else []
    # An error names the path after the program's name, and a match from grep begins with it.
    errors = lines if result.failed else [line for line in lines if line.find(folder) > 0]
    if any(map(_UNREACHABLE.search, errors)):
        return False
    return None if result.failed else True
