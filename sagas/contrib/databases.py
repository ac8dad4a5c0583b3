"""Turns a user's function into a step that writes to their database through the barrier.

The write and the barrier's row commit together, so nothing has happened until the commit. The step
marks its call just before that. A bug in the function, or a missing table, thus leaves no doubt.
"""

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn, cast

from sagas.authoring.annotations import accepts, show
from sagas.authoring.catalogue import StepDecorator
from sagas.authoring.definition import Definition
from sagas.authoring.provide import Provide, Provider
from sagas.authoring.signatures import read_signature
from sagas.authoring.step import Step, StepFunction
from sagas.authoring.values.codec import Codec
from sagas.barrier import Barrier, probe
from sagas.contrib.database_errors import is_refusal, named_outcomes
from sagas.contrib.options import ProviderOptions, ProviderSteps
from sagas.core.context import Ctx, Landed, NotLanded, RetryPolicy
from sagas.core.enums import Kind
from sagas.core.errors import InvalidInput, InvalidPlan

_SOURCE = "_sagas_database"
_NO_RESULT, _UNSEEN = object(), object()
_DECIDED = ("idempotent", "marks_call", "when_unknown", "accepts")


class Opened(NamedTuple):
    """The database, for one attempt."""

    db: Any
    """What the barrier takes."""
    handle: Any
    """What the user's function is given."""
    call: Callable[..., Any] = lambda function, *args, **kwargs: function(*args, **kwargs)
    """Calls that function."""


Job = Callable[[Opened], Any]
Body = Callable[[Ctx, Opened, dict[str, Any], Callable[[], Any]], Any]
"""Takes the arguments that the user's function will get, and what calls it with them."""


class DatabaseSteps(ProviderSteps):
    """A catalogue whose decorators put each function, and its undo, behind the barrier."""

    _source: Provider

    def __init__(self, options: ProviderOptions) -> None:
        super().__init__(options, prefix="db")

        def misplaced() -> NoReturn:
            raise InvalidPlan(
                f"only a step of this {type(self).__name__} can be given its database, or that "
                "step's undo, remedy or before function."
            )

        self._handle = Provide(misplaced)

    def _is_async(self, function_is_async: bool, label: str) -> bool:
        raise NotImplementedError

    def _run(self, source: Any, job: Job) -> Any:
        raise NotImplementedError

    async def _run_async(self, source: Any, job: Job) -> Any:
        raise NotImplementedError

    def _decorator(self, kind: Kind, name: str, options: Mapping[str, Any]) -> StepDecorator:
        if not isinstance(name, str):
            return super()._decorator(kind, name, options)
        label, reads = f'step "{self._name(name)}"', kind is Kind.READONLY
        given = {**self._options(approval=not reads), **options}
        if not reads:
            # The probe shuts out an attempt that is yet to come, and waits for one under way.
            given = _declared({"settle": 0} | given, label)
        declare = super()._decorator(kind, self._name(name), given)

        def attach(function: Callable[..., Any], /) -> Step[Any, Any]:
            if reads:
                return declare(self._wrap(function, label, _read))
            output = _output_codec(function, label)
            step = declare(self._wrap(function, label, functools.partial(_write, output)))
            step._definition.approval_is_shared = "approval" not in options
            self._add_probe(step, output)
            return _WriteStep(step._definition, self, output)

        return cast(StepDecorator, attach)

    def _add_probe(self, owner: StepFunction[..., Any], output: Codec) -> None:
        def look(ctx: Ctx) -> Any:
            """Only its signature is used."""

        def body(ctx: Ctx, opened: Opened, *_: object) -> Landed[Any] | NotLanded:
            found = probe(opened.db, ctx.key, attempt=ctx.attempt)
            return Landed(_decode(output, found.output)) if isinstance(found, Landed) else found

        is_async = owner._action.function.signature.is_async
        owner.probe()(self._wrap(look, owner._label, body, is_async=is_async))

    def _wrap(
        self,
        function: Callable[..., Any],
        label: str,
        body: Body,
        *,
        result: Any = _NO_RESULT,
        is_async: bool = False,
    ) -> Callable[..., Any]:
        """The function as the engine sees it: given the source of the database, not a session.

        `result` is the annotation under which the engine gives an undo its step's output.
        """
        read = read_signature(function, label, takes_ctx=True)
        handles = [name for name, each in read.provided.items() if each is self._handle]
        first, *rest = inspect.signature(function).parameters.values()
        hints = {name: each.annotation for name, each in read.parameters.items()}
        shown = [each for each in rest if each.name in read.parameters]
        shown = [each.replace(default=read.parameters[each.name].default) for each in shown]
        provided = {name: each for name, each in read.provided.items() if name not in handles}
        for name, each in (provided | {_SOURCE: self._source}).items():
            shown.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=each))
        if result is _UNSEEN:
            shown = [each for each in shown if each.name != "result"]
        elif result is not _NO_RESULT:
            hints["result"] = result
            if "result" not in read.parameters:
                shown.append(
                    inspect.Parameter("result", inspect.Parameter.KEYWORD_ONLY, default=None)
                )
        signature = inspect.Signature([first, *shown])

        def job(*args: Any, **kwargs: Any) -> tuple[Any, Job]:
            arguments = signature.bind(*args, **kwargs).arguments
            ctx, source = arguments.pop(first.name), arguments.pop(_SOURCE)

            def run(opened: Opened) -> Any:
                def call() -> Any:
                    own = {n: v for n, v in arguments.items() if n in (*read.parameters, *provided)}
                    own |= dict.fromkeys(handles, opened.handle)
                    return opened.call(function, ctx, **own)

                return body(ctx, opened, arguments, call)

            return source, run

        def plain(*args: Any, **kwargs: Any) -> Any:
            return self._run(*job(*args, **kwargs))

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await self._run_async(*job(*args, **kwargs))

        wrapper = awaited if self._is_async(read.is_async or is_async, label) else plain
        functools.update_wrapper(wrapper, function, updated=())
        wrapper.__annotations__ = {first.name: Ctx, **hints, "return": read.returns}
        vars(wrapper)["__signature__"] = signature
        return wrapper


class _WriteStep(Step[..., Any]):
    """Its undo and remedy go through the barrier too."""

    def __init__(self, definition: Definition, steps: DatabaseSteps, output: Codec) -> None:
        super().__init__(definition)
        self._steps, self._output = steps, output

    def before(self, *args: Any, **options: Any) -> Callable[[Any], Any]:
        declare, label = super().before(*args, **options), f"the before function of {self._label}"
        return lambda function: declare(self._steps._wrap(function, label, _read))

    def _compensation_decorator(
        self, operation: Any, options: dict[str, Any], known: Any
    ) -> Callable[[Any], Any]:
        label = f"the {operation} of {self._label}"
        given = _declared({"retry": RetryPolicy(times=8)} | options, label)
        if "when_unknown" in known.__optional_keys__:
            given["when_unknown"] = True
        declare = super()._compensation_decorator(operation, given, known)

        def attach(function: Callable[..., Any]) -> StepFunction[..., Any]:
            result = self._output.annotation
            wanted = read_signature(function, label, takes_ctx=True).parameters.get("result")
            if wanted and not accepts(wanted.annotation, result):
                raise InvalidPlan(
                    f'{label} takes "result" as {show(wanted.annotation)}, but will be given '
                    f"{show(result)}. Annotate it `result: {show(result)}`."
                )
            output = _output_codec(function, label)
            body = functools.partial(_write, output, undone=self._output)
            optional = result if accepts(result, None) else result | None
            # The step may have an argument of that name, as a model may have such a column. The
            # output then comes only from the barrier. If it could be either, the engine refuses.
            rival = self._definition.parameters.get("result")
            if rival and not (wanted and wanted.annotation == rival.annotation):
                optional = _UNSEEN
            declared = declare(self._steps._wrap(function, label, body, result=optional))
            self._steps._add_probe(declared, output)
            return declared

        return attach


def _declared(options: dict[str, Any], label: str) -> dict[str, Any]:
    for name in (name for name in _DECIDED if name in options):
        raise InvalidPlan(f"{label} goes through the barrier, which decides {name}=. Remove it.")
    listed = options.get("rejects", ())
    listed = listed if isinstance(listed, list | tuple | set | frozenset) else [listed]
    # A deferred constraint fails the commit. But so might a hook after it, so the probe is asked.
    return options | {"idempotent": True, "marks_call": True, "rejects": [*listed, is_refusal]}


def _output_codec(function: Callable[..., Any], label: str) -> Codec:
    codec = Codec(read_signature(function, label, takes_ctx=True).returns, f"the output of {label}")
    if codec.secret:
        raise InvalidPlan(
            f"{codec.label} holds a secret, and the barrier's table is not encrypted. "
            "Return an id, and read the secret in a readonly step."
        )
    return codec


def _read(ctx: Ctx, opened: Opened, arguments: object, call: Callable[[], Any]) -> Any:
    return call()


def _write(
    output: Codec,
    ctx: Ctx,
    opened: Opened,
    arguments: dict[str, Any],
    call: Callable[[], Any],
    undone: Codec | None = None,
) -> Any:
    if undone and ctx.do_key is None:
        raise InvalidInput("an undo or remedy needs its step's key: give its Ctx a do_key.")
    do_key = ctx.do_key if undone else None
    # No digest of the arguments: the engine never changes them, and they may be secret.
    barrier = Barrier(opened.db, ctx.key, do_key=do_key, attempt=ctx.attempt, commit=True)
    with named_outcomes() as committing, barrier:
        if barrier.due:
            if undone:
                arguments["result"] = _decode(undone, barrier.do_output)
            value = call()
            barrier._db.flush()  # The output may be a new row, which gets its id now.
            barrier.output = [_encode(output, value)]
        elif arguments.get("result") is not None and undone and barrier._never_saw_do:
            raise InvalidInput(
                "the step landed, but the barrier has no record of it, so its undo would do "
                "nothing. Its key has been pruned, or this is another database."
            )
        ctx.calling()
        committing()
    return _decode(output, barrier.output)


def _encode(output: Codec, value: object) -> Any:
    text = output.record(value)
    # The engine validates what a repeat returns, which has then been validated twice.
    with suppress(InvalidInput):
        if output.record(output.from_json(text)) == text:
            return json.loads(text)
    raise InvalidInput(f"{output.label} changes when it is validated again. Put it in a model.")


def _decode(output: Codec, stored: Any) -> Any:
    """`stored` is the output in a list, or `None` from an undo that had nothing to do."""
    return None if stored is None else output.from_json(json.dumps(stored[0]).encode())
