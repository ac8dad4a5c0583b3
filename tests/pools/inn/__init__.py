"""A Django project that is spread over several modules, as real ones are."""
