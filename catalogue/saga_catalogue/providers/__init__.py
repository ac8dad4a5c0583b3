"""The systems that the shop calls: inventory, payments, shipping, email and a pager."""
