"""What people are told about a run: its report, its history, why it waits and what may be done."""
