"""Finds code in a saga function that runs without error, but would not do what it seems to."""
