import logging

from bench.policy import prices, rereading, service
from bench.timing import table

logging.disable(logging.WARNING)

warm = {regime: prices.shares(regime, 200) for regime in prices.REGIMES}
table(
    "The bill as a share of that with no compaction, at about 900 tokens a call",
    ("Prices", "Worst in 30 calls", "First fold at call", "Worst ever", "After 200 calls", "With 15-minute pauses"),
    (
        (
            regime,
            max(shares[:30]),
            next(number for number, share in enumerate(shares, 1) if abs(share - 1) > 1e-9),
            max(shares),
            shares[-1],
            prices.shares(regime, 200, pause=900)[-1],
        )
        for regime, shares in warm.items()
    ),
)

cases = [(window, files) for window in (64_000, 200_000) for files in (6, 16, 40)]
table(
    "An agent that reads again what it cannot see, over 150 edits",
    ("Window", "Files", "Bill (M)", "classic", "Re-reads", "classic", "Folds", "Fewest calls between"),
    (
        (*case, a.bill / 1e6, b.bill / 1e6, len(a.rereads), len(b.rereads), len(a.rewrites), a.shortest_calm)
        for case in cases
        for a, b in [(rereading.play("default", *case), rereading.play("classic", *case))]
    ),
)

if service.EPISODES.exists():
    table(
        "tau-bench episodes that outgrow 4K",
        ("Policy", "Episodes", "Ids and amounts in view when used", "Earlier actions in view"),
        (
            (policy, s["episodes"], f"{s['visible']} of {s['used']}", f"{s['listed']} of {s['actions']}")
            for policy in ("default", "classic")
            for s in [service.play(policy)]
        ),
    )
