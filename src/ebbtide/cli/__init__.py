"""The command line. Each command is the function `command` of the module that bears its name."""

import os
import sys
from importlib import import_module

from ebbtide.errors import EbbtideError

COMMANDS = ("demo", "replay", "compact", "context", "stats", "serve", "run", "recall", "search", "undo", "gc", "mcp")


def main(arguments: list[str] | None = None) -> None:
    import typer

    arguments = sys.argv[1:] if arguments is None else arguments
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_program)
    # Only the command that runs is imported.
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        module = import_module(f"ebbtide.cli.{name}")
        app.command(name, context_settings=getattr(module, "CONTEXT_SETTINGS", None))(module.command)
    try:
        app(arguments, prog_name="ebbtide")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (EbbtideError, OSError) as error:
        cause = "".join(c if c.isprintable() else " " for c in str(error))
        print(f"ebbtide: {cause}", file=sys.stderr)
        sys.exit(1)


def _program() -> None:
    """Context compaction for LLM agents."""
