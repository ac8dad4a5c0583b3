"""Tools for operators. The command line and the console are both built on them."""
