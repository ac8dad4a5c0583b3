"""The reference shop's Celery app, its processes and its demo. An example, not API."""
