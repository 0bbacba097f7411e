"""What each tool does: the table for the common agents, and how ebbtide's own tools are recognised."""

from collections.abc import Mapping
from typing import Any

from ebbtide.core.conversation import Envelope, Part
from ebbtide.policy import ToolKind

_NAMES: dict[ToolKind, str] = {
    "read": "read read_file readfile view view_file open_file cat notebookread read_text_file",
    "write": "write write_file writefile create_file write_to_file",
    "edit": "edit multiedit edit_file str_replace replace replace_in_file search_replace notebookedit",
    "patch": "apply_patch patch",
    "shell": "bash shell sh exec exec_command execute execute_bash execute_command run_command run_shell_command "
    "run_terminal_cmd terminal local_shell shell_command powershell write_stdin bashoutput",
    "grep": "grep rg grep_search search_files search_file_content codebase_search",
    "glob": "glob ls list list_dir list_directory list_files find find_files file_search",
    "web": "webfetch websearch web_fetch web_search fetch fetch_url google_web_search",
    "todo": "todowrite todo_write write_todos update_plan update_todo_list",
    "plan": "exitplanmode exit_plan_mode",
    "skill": "skill load_skill activate_skill",
    "answer": "askuserquestion ask_user ask_user_question ask_followup_question question request_user_input",
    "agent": "task agent taskoutput subagent spawn_agent wait_agent",
    "memory": "memory save_memory",
}
_TABLE = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_EDITORS = {"str_replace_based_edit_tool", "str_replace_editor", "text_editor"}
_EDITOR_COMMANDS: dict[str, ToolKind] = {"view": "read", "create": "write"}

REPEATABLE = frozenset({"read", "write", "edit", "patch", "shell", "grep", "glob", "web"})
"""Kinds whose results can be had again by running something."""
PROTECTED = frozenset({"answer", "agent", "memory", "skill", "todo", "plan"})
"""Kinds whose results are the last to be shortened."""
OWN_TOOLS = ("recall", "search", "snip", "compact")

PATH = ("file_path", "path", "filePath", "filename", "file", "target_file", "absolute_path", "notebook_path")
COMMAND = ("command", "cmd", "commands", "script", "input")


class Toolbox:
    """The tools of one request."""

    def __init__(self, envelope: Envelope, extra: Mapping[str, ToolKind]) -> None:
        self._table = _TABLE | {name.lower(): kind for name, kind in extra.items()}
        self.own = {
            name: verb
            for name, description in envelope.tools.items()
            for verb in OWN_TOOLS
            if name.endswith(verb) and "ebbtide" in f"{name} {description}".lower()
        }
        """Which of ebbtide's tools each name stands for. A host's own `search` is not ours."""
        self.meaning = self.own, extra
        """Two toolboxes that are equal in this read a history alike."""
        self.labels = "snip" in self.own.values()
        """Whether messages need ids."""
        self.reads_files = any(
            name.lower() in _EDITORS or self._named(name) in ("read", "shell") for name in envelope.tools
        )

    def name_of(self, verb: str) -> str:
        return next((name for name, own in self.own.items() if own == verb), "")

    def kind(self, call: Part | None) -> ToolKind:
        if call is None:
            return "other"
        if call.tool in _EDITORS:
            return _EDITOR_COMMANDS.get(str(call.arguments.get("command")), "edit")
        return self._named(call.tool)

    def _named(self, name: str) -> ToolKind:
        return self._table.get(name.lower(), "other")

    def goes_back(self, call: Part | None, folder: str) -> bool:
        """Whether the call fetches something that had left the view."""
        if call is None:
            return False
        return self.own.get(call.tool) in ("recall", "search") or names_folder(call, folder)


def names_folder(call: Part, folder: str) -> bool:
    for value in call.arguments.values() if folder else ():
        if isinstance(value, (str, list)) and folder in str(value):
            return True
    return False


def argument(arguments: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    """The first of these arguments that is text."""
    for name in names:
        if isinstance(value := arguments.get(name), str):
            return value
    return None


def command_of(arguments: Mapping[str, Any]) -> str:
    for name in COMMAND:
        value = arguments.get(name)
        if isinstance(value, str):
            return value
        if isinstance(value, list) and value:
            words = list(map(str, value))
            return words[-1] if words[-2:-1] in (["-c"], ["-lc"]) else ("\n" if name == "commands" else " ").join(words)
    return ""
