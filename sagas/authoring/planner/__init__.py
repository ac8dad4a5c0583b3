"""Menus of steps, and checking the plans that agents propose from them."""
