"""One call from arrival to reply: its fault, its key, its effect. No HTTP here."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from saga_catalogue.providers.actions import Action, Refusal
from saga_catalogue.providers.ledger import Ledger, Reply
from saga_catalogue.providers.wire import Fault, FaultKind, Outcome, Stalled

LOOKUP = ".lookup"

# These answer before the key is read, as a gateway in front of the provider would.
_TURNED_AWAY: dict[FaultKind | None, tuple[Outcome, Reply]] = {
    "unauthorised": ("unauthorised", Reply(401, {"error": "the credentials were refused"})),
    "unavailable": ("unavailable", Reply(503, {"error": "try again later"})),
    "error": ("error", Reply(500, {"error": "internal error"})),
}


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
        self, name: str, action: Action, key: str | None, caller: str
    ) -> Reply | None:
        """The reply, or `None` to cut the connection."""
        return await self._serve(
            name, action.order, key, caller, lambda fault: self._apply(name, action, key, fault)
        )

    async def look_up(self, name: str, order: str, key: str, caller: str) -> Reply | None:
        def find(_: FaultKind | None) -> tuple[Outcome, Reply]:
            known = self.ledger.recall(name, key)
            if known and known[1].status == 200:
                return "found", Reply(200, {"receipt": known[1].body})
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
        self, name: str, action: Action, key: str | None, fault: FaultKind | None
    ) -> tuple[Outcome, Reply]:
        args = action.model_dump(mode="json", exclude_none=True)
        honoured = None if fault == "ignore_keys" else key
        if honoured and (known := self.ledger.recall(name, honoured)):
            if known[0] != args:
                return "key_reused", Reply(409, {"error": "the key came with other arguments"})
            return "replayed", known[1]
        outcome: Outcome
        try:
            if fault == "reject":
                raise Refusal("declined")
            action.apply(self.ledger)
            effect_id = self.ledger.add_effect(name, action.noun, key, args)
            outcome, reply = "applied", Reply(200, {"id": effect_id, **args})
        except Refusal as refusal:
            outcome, reply = "rejected", Reply(422, {"error": str(refusal)})
        if honoured:
            self.ledger.remember(name, honoured, args, reply)
        return outcome, reply
