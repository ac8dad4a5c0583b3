"""A step as the engine sees it: its declaration, and functions that take and return JSON."""

import inspect
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from sagas.authoring.annotations import accepts, fields, only_type, show, without_accepted
from sagas.authoring.options import CallSettings, Match
from sagas.authoring.provide import supplied, supplied_async
from sagas.authoring.signatures import Signature, name_of
from sagas.authoring.values.codec import Codec
from sagas.authoring.values.signal_schemas import portable_schema
from sagas.core.context import Ctx, Rejected, Unavailable, Unknown
from sagas.core.enums import DO, Kind, Operation, Outcome
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.ids import call_name
from sagas.core.nodes import Expression, PlanStep, Reference, references, swapped
from sagas.core.notes import OUTSIDE, Picked, all_set
from sagas.core.plan import Declaration
from sagas.core.readings import Reader
from sagas.core.secrets import same_start
from sagas.core.titles import paths_in

log = logging.getLogger("sagas")

_MOST_REMEMBERED = 16_384
_split_args = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Function(NamedTuple):
    call: Callable[..., Any]
    signature: Signature


@dataclass
class OperationCode:
    """The code of a step, of its undo or of its remedy, with its options and its probe."""

    function: Function
    settings: CallSettings
    output: Codec
    probe: Function | None = None


class BeforeCode(NamedTuple):
    """A step's `before` function, and the type of the state that it reads."""

    function: Function
    state: Codec


def output_codec(signature: Signature, settings: CallSettings, label: str) -> Codec:
    output, accepted = without_accepted(signature.returns)
    if accepted and not settings.policy.accepts:
        raise InvalidPlan(
            f"{label} may return Accepted(), so it must say how long its provider has to answer.\n"
            "Give it accepts=, as in accepts=timedelta(days=3)."
        )
    return Codec(output, f"the output of {label}")


class TaskSpec(NamedTuple):
    name: str
    timeout: float
    rate_limit: str | float | None
    on_loop: bool | None = False
    """Whether the async pool runs it on its event loop, or in a thread. `None` is either."""


class Definition:
    """All that is declared about one step. A `Step` is the user's handle on it."""

    def __init__(self, name: str, declaration: Declaration, do: OperationCode) -> None:
        self.name = name
        self.declaration = replace(declaration, returns=not accepts(do.output.annotation, None))
        if do.output.secret:
            self.declaration = replace(self.declaration, secret_output=True)
        self.actions = {DO: do}
        self.declaration = replace(self.declaration, **self._answer_schemas())
        self.parameters = do.function.signature.parameters
        self.codecs = {
            parameter: Codec(spec.annotation, f'argument "{parameter}" of step "{name}"')
            for parameter, spec in self.parameters.items()
        }
        self._require_valid_defaults()
        self.require_title(do.settings.policy.title, f'step "{name}"')
        self.rule: Function | None = None
        self.before: BeforeCode | None = None
        self.once_per: tuple[str, ...] = ()
        self.approval_declared = False
        self.approval_is_shared = False
        """Its `approval=` was given for several steps at once, so a rule may replace it."""
        self.listeners: list[Callable[[Definition], None]] = []
        self._outside: dict[tuple[str, str, str], dict[Reference, Reference]] = {}
        """The references to outside data, by saga, step id and argument."""
        self._just_written: dict[str, bytes] = {}
        """The newest text that `given_args` made of each argument, and so has already checked."""

    def redeclare(self, **changes: Any) -> None:
        """Update the declaration and tell the listeners. Call it after any change to `actions`."""
        for operation, action in self.actions.items():
            names = action.function.signature.parameters
            changes[operation.value] = replace(
                action.settings.policy,
                probe=action.probe is not None,
                takes_result=operation is not DO and "result" in names,
            )
            if action.output.secret:
                changes["secret_output"] = True
        if self.before:
            changes["before"] = True
            if self.before.state.secret:
                changes["secret_output"] = True
        self.declaration = replace(self.declaration, **changes, **self._answer_schemas())
        for listener in self.listeners:
            listener(self)

    def _answer_schemas(self) -> dict[str, Any]:
        """Whoever gives a late answer with none of the app's code has only the plan to go by."""
        schemas = {
            operation: portable_schema(action.output)
            for operation, action in self.actions.items()
            if action.settings.policy.accepts and not self.declaration.child
        }
        return {"answers": schemas} if schemas else {}

    def require_title(self, title: str | None, label: str) -> None:
        """Check that the braces in a title name the step's arguments, and fields that they have."""
        for path in paths_in(title or ""):
            said = f"the title of {label} has {{{'.'.join(path)}}}"
            self._require_path(path, said, " For a plain brace, write two.")

    def set_once_per(self, names: object) -> None:
        """Check and keep the arguments, or their fields, that tell one effect from another."""
        label = f'once_per of step "{self.name}"'
        if not (isinstance(names, list | tuple) and names and all(type(n) is str for n in names)):
            raise InvalidPlan(f'{label} takes a list such as ["order_id"], not {names!r:.80}.')
        if self.declaration.kind is Kind.READONLY:
            raise InvalidPlan(f"{label} has no use, since a readonly step is always made again.")
        for name in names:
            self._require_path(name.split("."), f'{label} has "{name}"')
        self.once_per = tuple(names)

    def _require_path(self, path: Sequence[str], said: str, hint: str = "") -> None:
        name, *parts = path
        if name not in self.parameters:
            raise InvalidPlan(
                f"{said}, and the step has no such argument. "
                f"It may name: {', '.join(self.parameters) or 'nothing'}.{hint}"
            )
        annotation = self.parameters[name].annotation
        for part in parts:
            known = fields(only_type(annotation))
            if known is not None and part not in known:
                raise InvalidPlan(f'{said}, but {show(annotation)} has no field "{part}".')
            annotation = known[part] if known else Any

    def every_codec(self) -> list[Codec]:
        outputs = [action.output for action in self.actions.values()]
        return [*self.codecs.values(), *outputs, *([self.before.state] if self.before else [])]

    def require_complete(self) -> None:
        """Raise if the step still lacks an undo or an approval setting that its kind needs."""
        kind = self.declaration.kind
        if kind is Kind.COMPENSABLE and Operation.UNDO not in self.actions:
            function = name_of(self.actions[DO].function.call)
            raise InvalidPlan(
                f'step "{self.name}" is compensable but has no undo.\n'
                f"Add one with @{function}.undo(), or declare the step irreversible."
            )
        if kind in (Kind.PIVOT, Kind.IRREVERSIBLE) and not self.approval_declared:
            function = name_of(self.actions[DO].function.call)
            raise InvalidPlan(
                f'step "{self.name}" can\'t be undone, so it must say when it needs approval.\n'
                f'Give it approval="always" or approval="never", or a rule: @{function}.approval().'
            )

    def tasks(self) -> Iterator[TaskSpec]:
        for operation, action in self.actions.items():
            timeout = action.settings.policy.timeout / 1000
            read = self.before.function if self.before and operation is DO else action.function
            on_loop = action.function.signature.is_async and read.signature.is_async
            name, rate = call_name(self.name, operation), action.settings.rate_limit
            yield TaskSpec(name, timeout, rate, on_loop)
            if action.probe:
                name = call_name(self.name, operation, probe=True)
                yield TaskSpec(name, timeout, None, action.probe.signature.is_async)

    def note_use(self, saga: str, node: PlanStep) -> None:
        """Remember which arguments of this use are outside data, for `planned_args`."""
        for name, value in node.args.items():
            found = (each for each in references(value) if OUTSIDE in each.kinds)
            self._outside[saga, node.id, name] = {replace(each, kinds=()): each for each in found}

    def planned_args(self, saga: str, node: PlanStep) -> dict[str, Expression]:
        """Return a stored step's arguments, with outside data tagged as it is in today's plan.

        Outside data is JSON that no model wrote, such as a provider's reply. A stored plan may lack
        the tag, and a key that the argument's model ignores would then look like a renamed field.
        """
        return {
            name: swapped(value, self._outside.get((saga, node.id, name), {}))
            for name, value in node.args.items()
        }

    def given_args(self, values: Mapping[str, Any]) -> bytes:
        """Validate the arguments that a session's caller or a workflow gives, and return JSON."""
        texts = {}
        for name, value in values.items():
            codec = self.codecs[name]
            texts[name] = msgspec.Raw(text := codec.record(value))
            if not codec.secret and len(text) <= _MOST_REMEMBERED:
                self._just_written[name] = text
        return msgspec.json.encode(texts)

    def is_repeat(self, recorded: bytes, given: bytes) -> bool:
        """Compare two results of `given_args`, as start keys compare inputs.

        `==` would never match a time in the hour that repeats when the clocks go back.
        """
        old, new = _split_args(recorded), _split_args(given)

        def fingerprint(name: str, text: msgspec.Raw) -> str:
            codec = self.codecs[name]
            return codec.fingerprint(codec.from_json(bytes(text)), "", _secrets_in_clear)

        with suppress(InvalidInput):
            return old.keys() == new.keys() and all(
                same_start(fingerprint(name, old[name]), fingerprint(name, text))
                for name, text in new.items()
            )
        return False

    def is_replay(self, recorded: bytes, given: bytes) -> bool:
        """`is_repeat`, in which a field that was left at its default must not have changed either.

        A default may be a new id, which the function could go on to use.
        """
        old, new = msgspec.json.decode(recorded), msgspec.json.decode(given)
        pair = (all_set(old, old), all_set(new, old))
        return self.is_repeat(*map(msgspec.json.encode, pair))

    def record_args(self, values: Mapping[str, Any]) -> bytes:
        """Validate the arguments and add the defaults. Returns the JSON that every attempt gets."""
        self._require_known(values)
        recorded = {}
        for name, codec in self.codecs.items():
            if name not in values:
                text = codec.to_json(self.default(name))
            elif (text := msgspec.json.encode(values[name])) != self._just_written.get(name):
                text = codec.rewrite(text)
            recorded[name] = msgspec.Raw(text)
        return msgspec.json.encode(recorded)

    def needs_approval(self, args: bytes, before: bytes | None = None) -> bool:
        assert self.rule
        arguments = self._arguments(self.rule, args) | self._state(self.rule, before)
        verdict = self.rule.call(**arguments)
        if inspect.iscoroutine(verdict):
            verdict.close()
            raise TypeError("it returned a coroutine. An approval rule is a plain function.")
        # A rule that forgot to return has not said no.
        return verdict is None or bool(verdict)

    def reader(self, args: bytes) -> Reader:
        assert self.before
        function, codec = self.before
        return Reader(
            _bound(function, self._arguments(function, args), marks_call=False),
            function.signature.is_async,
            codec.record,
            asks=not self.approval_declared,
        )

    def bind(
        self,
        operation: Operation,
        probe: bool,
        args: bytes,
        result: bytes | None,
        before: bytes | None = None,
    ) -> Callable[[Ctx], Any]:
        function = self._function(operation, probe)
        if operation is DO and not probe:
            self._require_known(_split_args(args))
        arguments = self._arguments(function, args)
        if operation is not DO and "result" in function.signature.parameters:
            arguments["result"] = self._result(operation, result)
        if self.before:
            arguments |= self._state(function, before)
        marks_call = self.actions[operation].settings.marks_call and not probe
        return _bound(function, arguments, marks_call=marks_call)

    def is_async(self, operation: Operation, probe: bool) -> bool:
        return self._function(operation, probe).signature.is_async

    def record_output(self, operation: Operation, value: object) -> bytes:
        codec = self.actions[operation].output
        return codec.record(*value) if isinstance(value, Picked) else codec.record(value)

    def classify(self, operation: Operation, error: BaseException) -> Outcome:
        """Say what an exception proves. Predicates come first, then the nearest listed class."""
        settings = self.actions[operation].settings
        if not isinstance(error, Exception) or isinstance(error, Unknown):
            return Outcome.UNKNOWN
        if not isinstance(error, Rejected | Unavailable):
            # If both hold, a retry is the milder mistake.
            if any(self._holds(match, error) for match in settings.unavailable):
                return Outcome.UNAVAILABLE
            if any(self._holds(match, error) for match in settings.rejects):
                return Outcome.REJECTED
        for cls in type(error).__mro__:
            if cls is Rejected or cls in settings.rejects:
                return Outcome.REJECTED
            if cls is Unavailable or cls in settings.unavailable:
                return Outcome.UNAVAILABLE
        return Outcome.UNKNOWN

    def _holds(self, match: Match, error: Exception) -> bool:
        if isinstance(match, type):
            return False
        try:
            verdict: object = match(error)
            if inspect.iscoroutine(verdict) or inspect.isgenerator(verdict):
                verdict.close()
                raise TypeError
            return bool(verdict)
        except Exception as problem:
            # Only classes are named, since either text may hold a secret.
            log.warning(
                'The predicate %s of step "%s" failed on %s with %s, so it counts as false.',
                *(name_of(match), self.name, type(error).__name__, type(problem).__name__),
            )
            return False

    def _function(self, operation: Operation, probe: bool) -> Function:
        action = self.actions[operation]
        function = action.probe if probe else action.function
        assert function
        return function

    def _require_valid_defaults(self) -> None:
        """Validate each default. A default factory is not called yet, since it may read a clock."""
        for name, parameter in self.parameters.items():
            if parameter.required or getattr(parameter.default, "default_factory", None):
                continue
            try:
                self.codecs[name].to_json(self.default(name))
            except InvalidInput as error:
                raise InvalidPlan(f"the default of {error} Change it, or its type.") from None

    def _require_known(self, values: Mapping[str, Any]) -> None:
        for name in values:
            if name not in self.parameters:
                raise InvalidInput(f'step "{self.name}" takes no argument "{name}".')

    def default(self, name: str) -> Any:
        if self.parameters[name].required:
            raise InvalidInput(f"{self.codecs[name].label} is missing.")
        return self.codecs[name].from_python(self.parameters[name].default_value())

    def _arguments(self, function: Function, args: bytes) -> dict[str, Any]:
        recorded = _split_args(args)
        return {
            name: self.codecs[name].from_json(bytes(recorded[name]))
            if name in recorded
            else self.default(name)
            for name in function.signature.parameters
            if name in self.codecs
        }

    def _state(self, function: Function, before: bytes | None) -> dict[str, Any]:
        if not (self.before and "before" in function.signature.parameters):
            return {}
        if before is None:
            # Never `None` in its place, which an undo could take for "there was nothing".
            raise InvalidInput(f'the state before step "{self.name}" was never recorded.')
        return {"before": self.before.state.from_json(before)}

    def _result(self, operation: Operation, result: bytes | None) -> Any:
        if result is not None:
            return self.actions[DO].output.from_json(result)
        if not self.declaration.policy(operation).when_unknown:
            raise InvalidInput(f'the output of step "{self.name}" was never recorded.')
        return None


def _bound(
    function: Function, arguments: Mapping[str, Any], *, marks_call: bool
) -> Callable[[Ctx], Any]:
    provided = function.signature.provided

    def call(ctx: Ctx) -> Any:
        # A factory that raises has made no call, whether or not the step marks its own.
        ctx._call.began = not (provided or marks_call)
        if provided and function.signature.is_async:
            return call_async(ctx)
        return begin(ctx, supplied(provided, ctx) if provided else {})

    async def call_async(ctx: Ctx) -> Any:
        return await begin(ctx, await supplied_async(provided, ctx))

    def begin(ctx: Ctx, values: dict[str, Any]) -> Any:
        if provided and not marks_call:
            ctx._call.begin()
        return function.call(ctx, **arguments, **values)

    # The engine uses this to tell the step's own coroutines from a library's.
    vars(call)["__wrapped__"] = function.call
    return call


def _secrets_in_clear(secrets: bytes) -> str:
    return f":secrets={secrets.hex()}"
