"""Coverage-guided fuzzing. A target is a module with `seeds()`, and `check(data)`, which raises on a fault."""

TARGETS = ("logs", "dialects", "streams")
