"""The command line. Each command is the function `command` of the module that bears its name."""

import os
import sys
from importlib import import_module
from typing import Annotated

from ebbtide.errors import EbbtideError

COMMANDS = ("demo", "replay", "compact", "context", "stats", "serve", "run", "recall", "search", "undo", "gc", "mcp")


def main(arguments: list[str] | None = None) -> None:
    try:
        try:
            _run(sys.argv[1:] if arguments is None else arguments)
        finally:
            _flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        sys.exit(1)
    except (EbbtideError, OSError) as error:
        cause = "".join(c if c.isprintable() else " " for c in _cause(error))
        print(f"ebbtide: {cause}", file=sys.stderr)
        sys.exit(1)


def _run(arguments: list[str]) -> None:
    import typer

    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback(context_settings={"help_option_names": ["-h", "--help"]})
    def program(
        version: Annotated[
            bool, typer.Option("--version", callback=_version, help="Show the version and exit.")
        ] = False,
    ) -> None:
        """Context compaction for LLM agents."""

    # Only the command that runs is imported.
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        module = import_module(f"ebbtide.cli.{name}")
        first_sentence = (module.command.__doc__ or "").partition(". ")[0].removesuffix(".")
        settings = getattr(module, "CONTEXT_SETTINGS", None)
        app.command(name, short_help=f"{first_sentence}.", context_settings=settings)(module.command)
    app(arguments, prog_name="ebbtide")


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ebbtide {version('ebbtide')}")
        sys.exit(0)


def _flush() -> None:
    """Output that cannot be written is dropped, or Python would try again at exit and print an error of its own."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
