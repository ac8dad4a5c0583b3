"""Adapters for Celery tasks and HTTP endpoints as steps, and for Django's transactions."""
