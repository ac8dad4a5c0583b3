"""Steps that a service in any language performs. Only `wire` imports httpx."""
