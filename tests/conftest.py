"""The order of the tests, and the programs that they share."""

import gc
import logging
import shutil

import pytest

# The files that take longest go first, so that none is left running alone at the end.
SLOWEST = (
    *("simulation", "chaos", "matrix", "ops", "faults", "experiments", "shop", "docs", "archive"),
    *(
        "agents",
        "long_running",
        "console",
        "shapes",
        "demo",
        "api",
        "guard",
        "outbox",
        "mcp_steps",
        "monitoring",
        "cli",
    ),
)


class _Loggers(dict):
    """pytest walks the loggers before each test, while a fixture's thread may be adding one."""

    def values(self):
        return list(super().values())


logging.root.manager.loggerDict = _Loggers(logging.root.manager.loggerDict)


def pytest_configure(config):
    config.addinivalue_line("markers", "soak: it takes long, so it runs only with --soak")


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="Run only the tests that take long.")
    parser.addoption(
        "--without",
        action="append",
        default=[],
        choices=("postgres", "pgbouncer", "promtool", "chromium", "pyright"),
        help="Skip the tests that need this program. Otherwise they fail when it is missing.",
    )


def _skip_if_left_out(config, program):
    if program in config.getoption("without"):
        pytest.skip(f"--without={program}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except FileNotFoundError as error:
        _skip_if_left_out(item.config, error.filename)
        raise


def pytest_collection_modifyitems(config, items):
    def rank(item):
        folder = item.path.parent.name
        return SLOWEST.index(folder) if folder in SLOWEST else len(SLOWEST)

    def is_wanted(item):
        return bool(item.get_closest_marker("soak")) == config.getoption("soak")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = sorted(filter(is_wanted, items), key=rank)


def pytest_collection_finish():
    # The collector would otherwise walk every imported module, again and again.
    gc.freeze()


@pytest.fixture(scope="session")
def _postgres(pytestconfig):
    _skip_if_left_out(pytestconfig, "postgres")
    from tests.support.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def chromium(pytestconfig):
    """The browser's path."""
    _skip_if_left_out(pytestconfig, "chromium")
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    assert found, "chromium is not on PATH. Install it, or give --without=chromium."
    return found


@pytest.fixture
def pyright(pytestconfig):
    _skip_if_left_out(pytestconfig, "pyright")
    found = pytestconfig.rootpath / ".tools/pyright/node_modules/pyright/index.js"
    assert found.exists(), "pyright is not in .tools. Run ./ops/test, or give --without=pyright."
    return ["node", str(found)]


@pytest.fixture
def postgres(_postgres):
    """A test may stop it."""
    _postgres.start()
    return _postgres


@pytest.fixture(scope="session")
def _pgbouncer(pytestconfig, _postgres):
    _skip_if_left_out(pytestconfig, "pgbouncer")
    from tests.support.postgres import PgBouncer

    with PgBouncer(_postgres) as pooler:
        yield pooler


@pytest.fixture
def pgbouncer(_pgbouncer, postgres):
    return _pgbouncer


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/sagas.db"
    return request.getfixturevalue("postgres").database()
