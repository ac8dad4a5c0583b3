"""Gives the steps to pool processes that are spawned, not forked.

A spawned process, which is the default on macOS, inherits nothing. Celery gives it a copy of the
app with the settings but no tasks, and imports the modules that define the tasks' functions. For a
step's task that module is ours, not the user's. So we record which modules declared steps, import
them in the new process, and put the resulting tasks on Celery's copy of the app.
"""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from celery import signals

from sagas.transport import compat

log = logging.getLogger("sagas")

SPAWN_ADVICE = (
    "Pool processes are spawned here, so they only have what importing your modules declares. "
    'Declare it at import, not under `if __name__ == "__main__"` or in a signal handler.'
)
# billiard runs the main script again by itself, under the second name.
_MAIN = ("__main__", "__mp_main__")


class SagasId(NamedTuple):
    """Names one `Sagas` in every process that imports the same code."""

    module: str
    app: str
    namespace: str
    number: int


_modules: dict[str, None] = {}
_numbers: Counter[tuple[str, str, str]] = Counter()
_tasks_by_id: WeakValueDictionary[SagasId, Any] = WeakValueDictionary()


def _callers() -> Iterator[tuple[str, FrameType]]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame.f_globals.get("__name__", ""), frame
        frame = frame.f_back


def note_importer() -> None:
    """Remember the outermost module being imported. Importing it again declares the same steps."""
    names = [name for name, frame in _callers() if frame.f_code.co_name == "<module>"]
    if importable := [name for name in names if name not in _MAIN and name in sys.modules]:
        _modules[importable[-1]] = None


def register(tasks: object, app: Any, namespace: str) -> SagasId:
    """Remember a `Sagas`'s tasks under an id that is the same in a spawned process."""
    note_importer()
    maker = next((name for name, _ in _callers() if not name.startswith("sagas.")), "")
    module, main = ("" if name in _MAIN else name for name in (maker, app.main or ""))
    _numbers[module, main, namespace] += 1
    sagas_id = SagasId(module, main, namespace, _numbers[module, main, namespace])
    _tasks_by_id[sagas_id] = tasks
    return sagas_id


class _InitArgs(tuple[Any, ...]):
    """What the pool starts each process with. Only a spawned one gets them by pickle."""

    earlier: tuple[Any, ...]
    sagas_id: SagasId
    shared: object

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _set_up_spawned_process, (self.earlier, list(_modules), self.sagas_id, self.shared)


def prepare_spawned_processes(pool: Any, sagas_id: SagasId, shared: object) -> None:
    """Make each spawned process call `serve(app, shared)` on the `Tasks` that has this id."""
    args = _InitArgs(earlier := pool.options["initargs"])
    args.earlier, args.sagas_id, args.shared = earlier, sagas_id, shared
    pool.options["initargs"] = args


def _set_up_spawned_process(
    args: tuple[Any, ...], modules: list[str], sagas_id: SagasId, shared: object
) -> tuple[Any, ...]:
    app = args[0]

    def load(**_: Any) -> None:
        signals.import_modules.disconnect(load, sender=app)
        for module in modules:
            app.loader.import_task_module(module)
        if (tasks := _tasks_by_id.get(sagas_id)) is None:
            log.error('This process has no Sagas named "%s". %s', sagas_id.namespace, SPAWN_ADVICE)
            return
        tasks.serve(app, shared)
        # Celery leaves this out in a spawned process, which then never closes its connections.
        compat.install_django_fixup(app)

    # By then Celery has set Django up, and knows that this process was spawned.
    signals.import_modules.connect(load, sender=app, weak=False)
    return args
