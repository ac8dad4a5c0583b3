"""What every class of ready steps takes: a client, and the same few options."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

from sagas.authoring.catalogue import Catalogue
from sagas.authoring.options import StepOptions, choice, require_known_options
from sagas.authoring.provide import Provide
from sagas.core.context import Ctx, Duration
from sagas.core.errors import InvalidPlan

C = TypeVar("C")

ClientSource: TypeAlias = C | Callable[[], C] | Callable[[Ctx], C]
"""A client, or a function that returns one. It is called before each attempt, as by `Provide`."""


class ProviderOptions(TypedDict, total=False):
    """The options of a class of ready steps. Each applies to all of its steps."""

    prefix: str
    """What the steps' names begin with, before a dot. Default: the provider's name."""
    queue: str
    """The Celery queue. Default: the app's routing."""
    timeout: Duration
    """How long one attempt may run. Default: the class's own."""
    approval: Literal["always", "never"]
    """Whether a person must approve a call. If the class has steps that can't be undone, it applies
    only to those, and they need either this or an `@step.approval()` rule."""


class ProviderSteps(Catalogue):
    """The base of the classes of ready steps."""

    def __init__(self, options: ProviderOptions, *, prefix: str, timeout: Duration = 30) -> None:
        super().__init__()
        label = type(self).__name__
        require_known_options(options, ProviderOptions.__optional_keys__, label)
        choice(options, "approval", "never", "always")
        self._prefix, self._timeout = options.get("prefix", prefix), options.get("timeout", timeout)
        if not (isinstance(self._prefix, str) and self._prefix):
            raise InvalidPlan(
                f'the prefix of {label} takes a name, such as "{prefix}", not {self._prefix!r:.80}.'
            )
        self._given = options

    def _name(self, step: str) -> str:
        return f"{self._prefix}.{step}"

    def _options(self, *, approval: bool = True) -> StepOptions:
        """The options of one step. Its undo, remedy and probes inherit the queue and timeout."""
        options = StepOptions(timeout=self._timeout)
        if "queue" in self._given:
            options["queue"] = self._given["queue"]
        if approval and "approval" in self._given:
            options["approval"] = self._given["approval"]
        return options

    def _provide(self, source: Any, is_client: Callable[[Any], bool], wanted: str) -> Any:
        """The default of a step's `client` parameter, by which the worker supplies the client."""
        # A client may itself be callable, as a sessionmaker is.
        if is_client(source):
            return Provide(lambda: source)
        if not callable(source):
            # Only the class is named, since what was given may be a key.
            raise InvalidPlan(
                f"{type(self).__name__} takes {wanted}, or a function that returns one, "
                f"not this {type(source).__name__}."
            )
        # The user's own function, so that `Harness.override` knows it.
        return Provide(source)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put it around the imports of a client, so that their failure says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"sagas.contrib.{extra} needs {error.name}: pip install 'celery-sagas[{extra}]'",
            name=error.name,
        ) from error
