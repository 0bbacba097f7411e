"""Recorded conversations, played through the engine with no model."""
