"""python -m bench.proxy [latency] [throughput] [memory]"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec

from bench.proxy import servers
from bench.proxy.agent import Agent
from bench.timing import table
from ebbtide.settings import DEFAULT_CACHE_MEGABYTES

SIZES = {"50 KB": 50_000, "1 MB": 1_000_000, "4 MB": 4_000_000}
CALLS = 25
AT_ONCE = 50
SECONDS = 2
CACHED = DEFAULT_CACHE_MEGABYTES
"""Of small conversations, the proxy keeps one for each megabyte."""


def timed(ports, size, name, conversations, pause=0.0, in_a_row=False):
    """For each port, the median of first calls, and that of the later ones."""
    firsts, laters = ([[] for _ in ports] for _ in range(2))
    order = [*range(len(ports))] * CALLS
    for number in range(conversations):
        agents = [Agent(port, f"{name} {number}", size) for port in ports]
        for agent, times in zip(agents, firsts, strict=True):
            times.append(agent.call())
        for side in sorted(order) if in_a_row else order:
            if pause:
                time.sleep(pause)
            laters[side].append(agents[side].call())
        for agent in agents:
            agent.close()
    return [*map(statistics.median, firsts)], [*map(statistics.median, laters)]


def added(direct, us, them):
    return direct, us - direct, them - direct, (us - direct) / (them - direct)


def latency(upstream):
    """The three take turns call by call, so that a busy machine slows them alike."""

    def by_size():
        for label, size in SIZES.items():
            firsts, laters = timed(ports, size, label, 1 + 2_000_000 // size)
            yield label, *added(*laters), *(first - laters[0] for first in firsts[1:])

    def by_pace():
        yield "25 calls in a row", *added(*timed(ports, 50_000, "row", 40, in_a_row=True)[1])
        yield "30 ms before each call", *added(*timed(ports, 50_000, "pause", 8, pause=0.03)[1])

    header = "No proxy", "ebbtide adds", "cliffcompaction adds", "Ratio"
    with servers.ebbtide(upstream) as ours, servers.cliff(upstream) as theirs:
        ports = [server.port for server in (upstream, ours, theirs)]
        for port in ports:
            Agent(port, "warm", 1_000_000).call()
        firsts = "First call, ebbtide", "First call, cliffcompaction"
        table("Proxy: time to first event, in ms (median)", ("Body", *header, *firsts), by_size())
        table("Proxy: the same at 50 KB, at other paces", ("Pace", *header), by_pace())


def under_load(server, size):
    """Calls a second, and the proxy's processor time for each in ms, once it has seen every conversation."""
    agents = [Agent(server.port, f"load {number}", size) for number in range(AT_ONCE)]

    def work(agent):
        calls = 0
        while time.perf_counter() < started + SECONDS and calls < CALLS * 2:
            agent.call()
            calls += 1
        return calls

    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(Agent.call, agents))
        started, cpu = time.perf_counter(), server.cpu_seconds
        calls = sum(pool.map(work, agents))
        return calls / (time.perf_counter() - started), (server.cpu_seconds - cpu) / calls * 1e3


def throughput(upstream):
    def rows():
        for label, size in SIZES.items():
            with servers.ebbtide(upstream) as ours:
                us, our_cpu = under_load(ours, size)
            with servers.cliff(upstream) as theirs:
                them, their_cpu = under_load(theirs, size)
            yield label, us, them, us / them, our_cpu, their_cpu

    header = "Body", "ebbtide", "cliffcompaction", "Ratio", "CPU ms a call, ebbtide", "CPU ms a call, cliffcompaction"
    table(f"Proxy: calls a second, with {AT_ONCE} conversations at once", header, rows())


def memory(upstream):
    """The proxy keeps its recent conversations in memory. The count starts once that cache is full."""

    def converse(name):
        with closing(Agent(ours.port, name, 50_000)) as agent:
            for _ in range(10):
                agent.call()

    def rows():
        yield "Just started", ours.megabytes
        for number in range(-CACHED, 1_001):
            converse(f"memory {number}")
            if number >= 0 and number % 250 == 0:
                yield number * 10 or f"0, with {CACHED} conversations cached", ours.megabytes

    with servers.ebbtide(upstream) as ours:
        table("Proxy: memory, with a new 50 KB conversation every 10 requests", ("Requests", "Resident MB"), rows())


if __name__ == "__main__":
    if not find_spec("cliffcompaction"):
        sys.exit("This benchmark runs beside cliffcompaction: pip install cliffcompaction")
    with servers.upstream() as server:
        for part in latency, throughput, memory:
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(server)
