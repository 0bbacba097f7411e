"""The three servers, each in a process of its own with an empty home, and each with its default settings."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil


@dataclass
class Server:
    port: int
    process: psutil.Process

    @property
    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    @property
    def megabytes(self):
        return self.process.memory_info().rss / 1e6


@contextmanager
def started(*arguments):
    """Run a module whose last argument is to be its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as log:
        env = {"HOME": home, "PATH": os.defpath}
        process = psutil.Popen([sys.executable, "-m", *arguments, str(port)], env=env, stdout=log, stderr=log)
        try:
            while process.poll() is None:
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            else:
                log.seek(0)
                raise subprocess.SubprocessError(log.read().decode())
            yield Server(port, process)
        finally:
            process.kill()
            process.wait()


def upstream():
    return started("bench.proxy.upstream")


def ebbtide(upstream):
    return started("ebbtide", "serve", "--upstream", f"http://127.0.0.1:{upstream.port}", "--port")


def cliff(upstream):
    return started("cliffcompaction", "serve", "--anthropic-upstream", f"http://127.0.0.1:{upstream.port}", "--port")
