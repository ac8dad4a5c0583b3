"""Steps that call an HTTP service. Start reading at `declare`."""
