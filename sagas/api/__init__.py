"""The public classes, and the only place that wires the ports together."""
