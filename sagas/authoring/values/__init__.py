"""Converts Python values to stored JSON and back, unchanged. Start reading at `codec`."""
