"""Benchmarks. `python -m bench` runs them all, and `python -m bench.<topic>` runs one."""
