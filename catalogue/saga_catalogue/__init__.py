"""The reference shop: its steps, its sagas and its providers. An example, not API."""
