"""Splits a shell command into pipelines, as far as is needed to tell which files it names."""

import re

from msgspec import Struct, field

MAX_CHARS = 8_000
"""Of a command, apart from its here-documents."""

_HEREDOC = re.compile(r"""<<-? ?(['"\\]?)(\w+)['"]?([^\n]{0,500})\n""")
_TOKEN = re.compile(
    r"""(?P<null>\d?>&\d|[\d&]?> ?/dev/null)|(?P<write>[\d&]?>>?)|(?P<end>&&|\|\||[;&\n])|(?P<pipe>\|)|\#[^\n]*|"""
    r"""(?P<word>(?:[^\s;|&>'"\\]++|'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\.)++)""",
    re.DOTALL,
)
_QUOTING = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)""", re.DOTALL)
_WRAPPERS = {"sudo", "npx", "bunx", "uvx", "time", "env", "command"}
_BODY = "\0"


class Command(Struct):
    words: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    appends: bool = False
    body: str | None = None
    """Its here-document."""
    literal: bool = True
    """Whether the shell leaves the here-document as it is."""


def pipelines(text: str) -> list[list[Command]]:
    text, bodies = _without_heredocs(text.replace(_BODY, ""))
    found: list[list[Command]] = [[Command()]]
    redirects = False
    for token in _TOKEN.finditer(text.replace("\\\n", " "), 0, MAX_CHARS):
        command, kind = found[-1][-1], token.lastgroup
        if kind == "word":
            word = token[0]
            if "'" in word or '"' in word or "\\" in word:
                word = _QUOTING.sub(lambda quoted: quoted[quoted.lastindex or 0], word)
            if word[:1] == _BODY and word[1:].isdecimal():
                command.body, command.literal = bodies[int(word[1:])]
            elif redirects:
                command.writes.append(word)
            elif command.words or not (word in _WRAPPERS or "=" in word):
                command.words.append(word)
        elif kind == "write":
            command.appends |= token[0].endswith(">>")
        elif kind == "pipe":
            found[-1].append(Command())
        elif kind == "end":
            found.append([Command()])
        redirects = kind == "write"
    return [pipeline for pipeline in found if pipeline[0].words]


def _without_heredocs(text: str) -> tuple[str, list[tuple[str, bool]]]:
    kept: list[str] = []
    bodies: list[tuple[str, bool]] = []
    position, text = 0, f"{text}\n"
    while opener := _HEREDOC.search(text, position):
        end = text.find(f"\n{opener[2]}\n", opener.end() - 1)
        body = text[opener.end() : end + 1] if end >= 0 else text[opener.end() :]
        kept += text[position : opener.start()], f" {_BODY}{len(bodies)} {opener[3]}\n"
        bodies.append((body, end >= 0 and (bool(opener[1]) or not any(mark in body for mark in "$`\\"))))
        position = end + len(opener[2]) + 2 if end >= 0 else len(text)
    return "".join([*kept, text[position:]]), bodies
