"""Runs a program as if the user had started it."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import FrameType

_PASSED_ON = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")


def run(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Returns the exit status in the shell's convention: 128 + N for a program that signal N ended."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: FrameType | None) -> None:
        if child is None:
            early.append(number)
        # The terminal signals its whole foreground group, and agents take a second Ctrl-C as the order to quit.
        elif signal.Signals(number).name not in _FROM_THE_KEYBOARD or not _in_foreground():
            child.send_signal(number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    before = {n: signal.signal(n, pass_on) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        child = subprocess.Popen(command, executable=shutil.which(command[0]), env=env, close_fds=False)
        for number in early:
            child.send_signal(number)
        status = child.wait()
    finally:
        # People press Ctrl-C once more than it takes, and that must not cost them our last words.
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if signal.Signals(number).name in _FROM_THE_KEYBOARD else handler)
    return status if status >= 0 else 128 - status


def _in_foreground() -> bool:
    if os.name == "nt":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
