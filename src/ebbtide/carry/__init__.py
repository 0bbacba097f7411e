"""The carry-over: what crosses a fold or a summary, built by code from the originals."""
