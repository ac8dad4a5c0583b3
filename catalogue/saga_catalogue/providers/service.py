"""One call from arrival to reply: its fault, its key, its effect. No HTTP here."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from saga_catalogue.providers.actions import Action, Refusal
from saga_catalogue.providers.ledger import Ledger, Reply
from saga_catalogue.providers.wire import Fault, FaultKind, Outcome, Stalled
from sagas import Conflict, Landed, Rejected

LOOKUP = ".lookup"

# These answer before the key is read, as a gateway in front of the provider would.
_TURNED_AWAY: dict[FaultKind | None, tuple[Outcome, Reply]] = {
    "unauthorised": ("unauthorised", Reply(401, {"error": "the credentials were refused"})),
    "unavailable": ("unavailable", Reply(503, {"error": "try again later"})),
    "error": ("error", Reply(500, {"error": "internal error"})),
}


class IdempotencyKeys(NamedTuple):
    own: str | None
    do: str | None


@dataclass
class _Armed:
    fault: Fault
    used: int = 0
    cleared: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(eq=False)
class _Stall:
    call: Stalled
    pinned: bool = False


class Service:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._faults: dict[str | None, list[_Armed]] = {}
        self._stalls: list[_Stall] = []

    def add_fault(self, fault: Fault) -> None:
        self._faults.setdefault(fault.order, []).append(_Armed(fault))

    def clear_faults(self, order: str | None = None) -> None:
        """Drop one order's faults, or all, and let the calls that they stalled go on."""
        for scope in list(self._faults) if order is None else [order]:
            for armed in self._faults.pop(scope, []):
                armed.cleared.set()

    def stalled(self) -> list[Stalled]:
        return [stall.call for stall in self._stalls]

    def pin(self, order: str) -> int:
        """Keep the order's stalled calls waiting until their fault is cleared. Gives how many."""
        stalls = [stall for stall in self._stalls if stall.call.order == order]
        for stall in stalls:
            stall.pinned = True
        return len(stalls)

    async def perform(
        self, name: str, action: Action, keys: IdempotencyKeys, caller: str
    ) -> Reply | None:
        """The reply, or `None` to cut the connection."""
        return await self._serve(
            name, action.order, keys.own, caller, partial(self._apply, name, action, keys)
        )

    async def look_up(self, name: str, order: str, key: str, caller: str) -> Reply | None:
        def find(_: FaultKind | None) -> tuple[Outcome, Reply]:
            if isinstance(answer := self.ledger.probe(name, key), Landed):
                return "found", Reply(200, {"receipt": answer.output or {}})
            # Not a 404, which a wrong address would give as well.
            return "not_found", Reply(200, {"receipt": None})

        return await self._serve(name + LOOKUP, order, key, caller, find)

    async def search(self, name: str, order: str, reference: str, caller: str) -> Reply | None:
        """As `look_up`, for a call that came with a reference and no key."""

        def find(_: FaultKind | None) -> tuple[Outcome, Reply]:
            for effect in self.ledger.effects(order, name):
                if effect.args.get("reference") == reference:
                    return "found", Reply(200, {"receipt": {"id": effect.id, **effect.args}})
            return "not_found", Reply(200, {"receipt": None})

        return await self._serve(name + LOOKUP, order, None, caller, find)

    async def _serve(
        self,
        name: str,
        order: str,
        key: str | None,
        caller: str,
        work: Callable[[FaultKind | None], tuple[Outcome, Reply]],
    ) -> Reply | None:
        call = None
        armed = self._take_fault(name, order)
        kind = armed.fault.kind if armed else None
        if armed and kind == "delay":
            with self.ledger.transaction():
                call = self.ledger.open_call(name, order, key)
            await self._stall(armed, Stalled(action=name, order=order, caller=caller))
        with self.ledger.transaction():
            call = call or self.ledger.open_call(name, order, key)
            outcome, reply = _TURNED_AWAY.get(kind) or work(kind)
            self.ledger.close_call(call, outcome)
        if armed and kind == "hold":
            await self._stall(armed, Stalled(action=name, order=order, caller=caller))
        return None if kind == "drop" else reply

    async def _stall(self, armed: _Armed, call: Stalled) -> None:
        stall = _Stall(call)
        self._stalls.append(stall)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(armed.cleared.wait(), armed.fault.seconds)
            if stall.pinned:
                await armed.cleared.wait()
        finally:
            self._stalls.remove(stall)

    def _take_fault(self, name: str, order: str) -> _Armed | None:
        for armed in self._faults.get(order, []) + self._faults.get(None, []):
            if armed.fault.action == name and armed.used != armed.fault.times:
                armed.used += 1
                return armed
        return None

    def _apply(
        self, name: str, action: Action, keys: IdempotencyKeys, fault: FaultKind | None
    ) -> tuple[Outcome, Reply]:
        args = action.model_dump(mode="json", exclude_none=True)

        def act() -> dict[str, Any]:
            if fault == "reject":
                raise Refusal("declined")
            action.apply(self.ledger)
            return {"id": self.ledger.add_effect(name, action.noun, keys.own, args), **args}

        call = None
        try:
            if not keys.own or fault == "ignore_keys":
                return "applied", Reply(200, act())
            do = (action.undoes, keys.do) if action.undoes and keys.do else None
            call = self.ledger.guard(name, keys.own, args, do)
            with call:
                if call.due:
                    call.output = act()
        except Conflict:
            return "key_reused", Reply(409, {"error": "the key came with other arguments"})
        except Rejected as refusal:
            replayed = call is not None and call.replayed
            return "replayed" if replayed else "rejected", Reply(422, {"error": str(refusal)})
        outcome: Outcome = "replayed" if call.replayed else "applied" if call.due else "skipped"
        return outcome, Reply(200, call.output or {})
