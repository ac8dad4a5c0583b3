"""Holding one run against the new code. No step and no approval rule is called."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import msgspec

from sagas.admin.deploys import needs, outputs
from sagas.api.app import Sagas
from sagas.authoring.annotations import show
from sagas.authoring.definition import Definition
from sagas.authoring.values.signal_schemas import needs_code
from sagas.core.commands import Slot
from sagas.core.enums import Operation
from sagas.core.errors import InvalidInput
from sagas.core.expressions import Expression, Reference, Unresolved
from sagas.core.journal import payload_text, payload_value
from sagas.core.plan import RunPlan
from sagas.core.positions import split
from sagas.core.references import Sources
from sagas.core.state import Ref, State
from sagas.engine.encryption import MissingKey
from sagas.engine.preparation import difference

_NO_KEY = "none of secret_keys opens a secret that it needs."


class Gap(NamedTuple):
    code: str
    step: str | None
    text: str


@lru_cache(maxsize=256)
def _parts_read(plan: RunPlan) -> dict[str | None, set[Reference]]:
    return outputs.parts_read(plan.document)


class Fit:
    """With `queues`, an unknown step is another service's unless it goes to one of them."""

    def __init__(
        self, shop: Sagas, queues: Collection[str], state: State, payloads: Mapping[Ref, bytes]
    ) -> None:
        self._shop, self._queues, self._state, self._payloads = shop, queues, state, payloads
        self._sources = Sources(state, lambda ref: payload_value(self._stored(ref)))

    def gaps(self) -> Iterator[Gap]:
        state = self._state
        for step_id, slots in needs.calls(state, self._sources):
            name = state.plan.step(step_id).step
            if name in self._shop._remote:
                continue
            code = self._shop._definitions.get(name)
            if code is None:
                if any(map(self._is_ours, slots)):
                    yield Gap("step_missing", name, "the new code does not have it.")
                continue
            planned, actual = state.plan.declaration(step_id), code.declaration
            changes = {difference(planned, actual, slot) for slot in slots} - {None}
            yield from (Gap("redeclared", name, f"the new code {each}.") for each in changes)
            if not changes:
                yield from self._values(step_id, slots, code)
                yield from self._moves(slots, code)
        yield from self._signals()

    def _is_ours(self, slot: Slot) -> bool:
        queue = self._state.policy(slot.step, slot.operation).queue
        return not self._queues or queue in self._queues

    def _values(self, step_id: str, slots: list[Slot], code: Definition) -> Iterator[Gap]:
        record, checks = self._state.step(step_id), list[Callable[[], object]]()
        if record.args:
            checks += (partial(self._bind, slot, code, record.args) for slot in slots)
        if any(slot.operation is Operation.DO for slot in slots):
            checks.append(partial(self._require_parts, step_id, code))
            if not record.args:
                checks.append(partial(self._require_arguments, step_id, code))
        if self._state.header.open and record.do and record.do.output and record.do.landed:
            # A caller who rejoins the session is given its earlier outputs again.
            output, codec = record.do.output, code.actions[Operation.DO].output
            checks.append(lambda: codec.from_json(self._text(output)))
        for check in checks:
            try:
                check()
            except MissingKey:
                yield Gap("key_missing", code.name, _NO_KEY)
            except (InvalidInput, Unresolved) as error:
                yield Gap("invalid_value", code.name, str(error))

    def _bind(self, slot: Slot, code: Definition, args: Ref) -> None:
        do = self._state.op(slot.step, Operation.DO)
        function = code._function(slot.operation, slot.probe)
        reads = slot.operation is not Operation.DO and "result" in function.signature.parameters
        expected = self._state.policy(slot.step, slot.operation).takes_result
        if reads and not do.output and (expected or not do.landed):
            # The output is yet to come, from the step or from a person.
            code._arguments(function, self._text(args))
        else:
            result = self._text(do.output) if reads and do.output else None
            code.bind(slot.operation, slot.probe, self._text(args), result)

    def _require_arguments(self, step_id: str, code: Definition) -> None:
        """Those that are known by now are validated, and the rest are judged by their types."""
        plan, given = self._state.plan, self._state.step(step_id).given
        planned = code.planned_args(plan.document.saga, plan.step(step_id))
        values = payload_value(self._stored(given)) if given else {}
        code._require_known(planned | values)
        for name, codec in code.codecs.items():
            if name in planned:
                outputs.require_keys(codec.annotation, planned[name], codec.label)
                with suppress(Unresolved):
                    values[name] = self._sources.exact(planned[name], split(step_id)[1])
            if name in values:
                codec.from_json(self._shop._vault.unlock(msgspec.json.encode(values[name])))
            elif name not in planned:
                if code.parameters[name].required:
                    raise InvalidInput(f"{codec.label} is missing.")
            elif not outputs.may_fit(codec.annotation, coming := self._type_of(planned[name])):
                raise InvalidInput(
                    f"{codec.label} is a {show(codec.annotation)}, but will be given a "
                    f"{show(coming)}."
                )
            elif codec.secret and not self._opens_everything:
                # Any of the run's secrets may turn out to be the one.
                raise MissingKey(_NO_KEY)

    @cached_property
    def _opens_everything(self) -> bool:
        try:
            for ref in self._payloads:
                self._text(ref)
        except MissingKey:
            return False
        return True

    def _type_of(self, expression: Expression) -> Any:
        plan = self._state.plan
        if not isinstance(expression, Reference) or expression.item or expression.present:
            return Any
        if expression.step not in plan.layout.places or not plan.is_step(expression.step):
            return Any
        source = self._shop._definitions.get(plan.step(expression.step).step)
        with suppress(LookupError):
            if source:
                return outputs.type_at(
                    source.actions[Operation.DO].output.annotation, expression.path
                )
        return Any

    def _require_parts(self, step_id: str, code: Definition) -> None:
        output = code.actions[Operation.DO].output
        read = _parts_read(self._state.plan).get(split(step_id)[0], ())
        for reference in sorted(read, key=str) if needs.goes_forward(self._state) else ():
            try:
                outputs.type_at(output.annotation, reference.path)
            except LookupError:
                raise InvalidInput(
                    f"the plan reads the {reference}, which a {show(output.annotation)} lacks."
                ) from None

    def _moves(self, slots: list[Slot], code: Definition) -> Iterator[Gap]:
        for operation in {slot.operation for slot in slots}:
            old = self._state.policy(slots[0].step, operation).queue
            if old != code.declaration.policy(operation).queue:
                queue = f"queue {old}" if old else "the queue that Celery routes it to"
                text = f"these runs still send its {operation} to {queue}. Keep a worker there."
                yield Gap("queue_moved", code.name, text)

    def _signals(self) -> Iterator[Gap]:
        document = self._state.plan.document
        traced = self._shop._blueprints.get(document.saga)
        if not document.signals or (self._queues and not traced):
            return
        for name in needs.signals(self._state):
            if needs_code(document.signals[name]) and not (traced and name in traced.signals):
                text = f'saga "{document.saga}" no longer has signal "{name}" to check it by.'
                yield Gap("signal_missing", None, text)

    def _text(self, ref: Ref) -> bytes:
        return self._shop._vault.unlock(payload_text(self._stored(ref)))

    def _stored(self, ref: Ref) -> bytes:
        if ref not in self._payloads:
            raise Unresolved("a recorded value is gone from the store.")
        return self._payloads[ref]
