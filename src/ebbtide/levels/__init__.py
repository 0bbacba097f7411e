"""The five levels. Each stages edits on a draft and books what it freed."""
