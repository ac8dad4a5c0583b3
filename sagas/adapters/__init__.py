"""Steps made of things that are not Python functions."""
