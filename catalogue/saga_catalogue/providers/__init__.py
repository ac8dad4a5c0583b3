"""The systems that the shop calls: inventory, payments, shipping, email, hosting and a pager."""
