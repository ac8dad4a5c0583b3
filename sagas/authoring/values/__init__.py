"""Between Python values and stored JSON, with nothing changed on the way."""
