"""Two proxies behind a load balancer that knows nothing of conversations."""

import random
import re

import psutil

from soak.conversations import TENANTS
from tests.proxy.harness import Served


class Fleet:
    def __init__(self, upstream, database, folder, window, cache_megabytes):
        self._arguments = upstream, database
        self._folder, self._window, self._cache_megabytes = folder, window, cache_megabytes
        self.proxies, self.started = [], 0

    def __enter__(self):
        self.proxies.append(self._start())
        self.proxies.append(self._start())
        return self

    def __exit__(self, *error):
        for proxy in self.proxies:
            proxy.kill()

    def _start(self):
        self.started += 1
        tokens = " ".join(f"{tenant}:{token}" for tenant, token in TENANTS.items())
        log = self._folder / f"{self.started}.log"
        env = {"EBBTIDE_TOKEN": tokens, "EBBTIDE_CACHE_MEGABYTES": str(self._cache_megabytes)}
        return Served(*self._arguments, log, "--window", str(self._window), env=env)

    def url_for(self, tenant):
        return f"{random.choice(self.proxies).url}/t/{TENANTS[tenant]}"

    def restart(self, index):
        """By turns with SIGKILL and SIGTERM."""
        proxy = self.proxies[index]
        (proxy.stop if self.started % 2 else proxy.kill)()
        self.proxies[index] = self._start()

    def megabytes(self):
        return [round(psutil.Process(proxy.process.pid).memory_info().rss / 1e6) for proxy in self.proxies]

    def complaints(self):
        logs = "".join(log.read_text() for log in self._folder.glob("*.log"))
        return re.findall(r"^\S+ \S+ ((?:WARNING|ERROR) .*)", logs, re.MULTILINE)
