"""Starts that wait in the application's own database."""
