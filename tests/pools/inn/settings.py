import os

SECRET_KEY = "for tests"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["INN_DB"]}}
CELERY_BROKER_URL = os.environ["INN_BROKER"]
CELERY_IMPORTS = ["inn.steps", "inn.alerts"]
