"""Where logs are: in a folder that the user names, or where the agents keep them."""

from collections.abc import Mapping
from pathlib import Path

_SUFFIXES = (".json", ".jsonl", ".json.gz", ".jsonl.gz")

# The variable that moves an agent's folder, the folder's usual place, and where its logs are inside it.
_AGENTS = {
    "Claude Code": ("CLAUDE_CONFIG_DIR", ".claude", "projects/*/*.jsonl"),
    "Codex": ("CODEX_HOME", ".codex", "sessions/**/*.jsonl"),
    "Pi": ("PI_CODING_AGENT_DIR", ".pi/agent", "sessions/**/*.jsonl"),
}
USUAL_FOLDERS = ", ".join(f"~/{folder}/{pattern.partition('/')[0]}" for _, folder, pattern in _AGENTS.values())


def is_log(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES)


def within(path: Path) -> list[Path]:
    """The files under a folder that may be logs; any other path stands for itself."""
    if not path.is_dir():
        return [path]
    return sorted(found for found in path.rglob("*") if is_log(found) and found.is_file())


def newest(home: Path, environment: Mapping[str, str], count: int) -> list[tuple[str, Path]]:
    """The agents' most recently written logs, each with its agent's name."""
    found = [
        (agent, path)
        for agent, (variable, folder, pattern) in _AGENTS.items()
        for path in Path(environment.get(variable) or home / folder).glob(pattern)
        if path.is_file() and path.stat().st_size
    ]
    return sorted(found, key=lambda log: log[1].stat().st_mtime, reverse=True)[:count]
