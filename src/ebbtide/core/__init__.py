"""The pure centre: conversations, plans, counting and the ladder. No I/O and no wire format."""
