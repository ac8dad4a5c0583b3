"""Finds Python that runs in a saga function, but can't mean there what it says."""
