"""The demo's conversation: a made-up repository, and an agent whose every step is written down here."""

import random
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

SYSTEM = "You are a careful coding agent. Use the tools to finish the user's task."
RULE = "Never change the public signatures, and do not touch the migrations."
TASK = f"The shop's totals are sometimes a cent out. Find every float that holds money and make it a Decimal. {RULE}"
LOST_LINE = "note: the EUR ledger was last reconciled at entry 48213"
MODULES = ("cart", "tax", "discounts", "shipping", "invoices", "refunds", "ledger", "gift_cards", "payouts", "reports")

_NOUNS = ("price", "fee", "credit", "balance", "charge", "deposit", "rebate", "margin", "levy", "share")
_VERBS = ("apply", "split", "settle", "convert", "accrue", "cap", "prorate", "reverse")


class Round(Struct, frozen=True):
    """What the agent says and calls, and what comes back: a tool's output, or with no tool the user's next words."""

    says: str
    tool: str
    arguments: dict[str, Any]
    answer: str


def rounds() -> Iterator[Round]:
    paths = [f"shop/{module}.py" for module in MODULES]
    yield Round("First the layout.", "bash", {"command": "git ls-files"}, "\n".join(["pyproject.toml", *paths]))
    yield Round("Now the whole suite.", "bash", {"command": "pytest -v"}, _verbose_run())
    for number, (module, path) in enumerate(zip(MODULES, paths, strict=True)):
        functions = _functions(module, 60 if number % 4 == 2 else 24)
        lint = Round("What does the linter say?", "bash", {"command": f"lint-money {path}"}, _lint(path, functions))
        yield Round(f"Next is {module}.", "read", {"path": path}, "\n\n".join(map(_source, functions)))
        yield lint
        yield Round("Who calls these?", "bash", {"command": f"grep -rn {module}_ shop"}, _callers(functions))
        yield lint
        for name in functions[:3]:
            old, new = f"    rate = float(order.rates[{name!r}])", f"    rate = Decimal(order.rates[{name!r}])"
            yield Round(f"{name} loses cents.", "edit", {"path": path, "old": old, "new": new}, f"Edited {path}.")
        yield Round("Checking.", "bash", {"command": f"pytest -q tests/test_{module}.py"}, "180 passed in 0.41s")
        if number == 4:
            yield Round("Half the modules are done.", "", {}, "Good. From now on round half to even, never half up.")


def summary(headings: list[str]) -> str:
    bodies = (
        "Make every float that holds money a Decimal.",
        "Decimal arithmetic, rounding half to even.",
        f"Changed: {', '.join(f'shop/{module}.py' for module in MODULES)}.",
        "Totals were a cent out because rates were parsed as floats.",
        "Three functions in each module parsed their rate as a float.",
        "The task, and the rounding rule.",
        "Run the whole suite once more.",
        "The last module's tests have just passed.",
        "Run pytest.",
    )
    sections = (f"{n}. {title}:\n{body}" for n, (title, body) in enumerate(zip(headings, bodies, strict=True), 1))
    return "<summary>\n" + "\n".join(sections) + "\n</summary>"


def _functions(module: str, count: int) -> list[str]:
    names = [f"{module}_{verb}_{noun}" for verb in _VERBS for noun in _NOUNS]
    return random.Random(module).sample(names, count)


def _source(name: str) -> str:
    return (
        f'def {name}(order: Order, currency: str) -> Money:\n    """The amount in minor units."""\n'
        f"    rate = float(order.rates[{name!r}])\n"
        "    lines = [line.amount * rate for line in order.lines if line.currency == currency]\n"
        "    return Money(round(sum(lines)), currency)"
    )


def _lint(path: str, functions: list[str]) -> str:
    return "\n".join(f"{path}:{7 * n + 3}: M101 {name} multiplies money by a rate" for n, name in enumerate(functions))


def _callers(functions: list[str]) -> str:
    return "\n".join(
        f"shop/api.py:{11 * n + 20}:    total += {name}(order, currency)" for n, name in enumerate(functions)
    )


def _verbose_run() -> str:
    lines = [f"tests/test_{module}.py::test_total[{case}] PASSED" for module in MODULES for case in range(180)]
    lines[700] = "tests/test_shipping.py::test_total[160] FAILED: expected 19.99, got 19.98"
    lines.insert(1_200, LOST_LINE)
    return "\n".join([*lines, "1 failed, 1799 passed in 4.12s"])
