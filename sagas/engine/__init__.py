"""Load, decide, commit; running one call; the keeper. This layer owns the ports."""
