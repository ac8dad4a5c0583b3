"""Celery: the tasks, publishing, and the keeper inside each worker."""
