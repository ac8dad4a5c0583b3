"""The files that take longest go first, so that none is left running alone at the end."""

SLOWEST = ("simulation", "ops", "chaos", "matrix", "faults", "guard", "experiments")


def pytest_collection_modifyitems(items):
    def rank(item):
        folder = item.path.parent.name
        return SLOWEST.index(folder) if folder in SLOWEST else len(SLOWEST)

    items.sort(key=rank)
