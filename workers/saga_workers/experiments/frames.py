"""An experiment step by step: the executor's trace and the ledger's effects, in one order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from saga_catalogue.providers.wire import Effect
from saga_workers.experiments.beliefs import Beliefs, Entry, ShopState, believe


@dataclass(frozen=True, kw_only=True)
class Moment:
    """A line of the trace, and what its writer knew once it was written."""

    at: float
    text: str
    log: list[Entry]
    state: ShopState
    unknown: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Frame:
    seconds: float
    text: str
    from_ledger: bool
    beliefs: Beliefs


def _landed_by(moment: Moment, effects: Sequence[Effect]) -> int:
    """The two clocks can be milliseconds apart, but what the log has recorded came before it."""
    recorded, landed = Counter(entry.action for entry in moment.log), 0
    for count, effect in enumerate(effects, 1):
        if effect.at <= moment.at or recorded[effect.action] > 0:
            landed = count
        recorded[effect.action] -= 1
    return landed


def frames_of(moments: Sequence[Moment], effects: Sequence[Effect]) -> list[Frame]:
    frames: list[Frame] = []
    known, longest = Moment(at=0, text="", log=[], state=ShopState()), list[Entry]()
    began = moments[0].at if moments else 0
    applied = 0

    def add(at: float, text: str, *, from_ledger: bool) -> None:
        beliefs = believe(
            effects[:applied], known.log, earlier=longest, state=known.state, unknown=known.unknown
        )
        seconds = max(at - began, frames[-1].seconds if frames else 0)
        frames.append(Frame(seconds=seconds, text=text, from_ledger=from_ledger, beliefs=beliefs))

    for moment in (*moments, None):
        while applied < (_landed_by(moment, effects) if moment else len(effects)):
            effect, applied = effects[applied], applied + 1
            add(effect.at, f"{effect.action} takes effect as {effect.id}", from_ledger=True)
        if moment:
            known, longest = moment, max(longest, moment.log, key=len)
            add(moment.at, moment.text, from_ledger=False)
    return frames
