"""Decorators and tracing: user code in, inert definitions out."""
