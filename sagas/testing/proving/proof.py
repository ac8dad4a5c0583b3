"""What `prove` returns, and the notes that it is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from sagas.admin.formatting import escape

Verdict = Literal["held", "broken", "not tested"]


@dataclass(frozen=True)
class Finding:
    """What the experiments showed of one claim."""

    claim: str
    """Such as "idempotent" or "undo.when_unknown"."""
    verdict: Verdict
    """"held", "broken" or "not tested"."""
    detail: str
    """What was seen, or why the claim was not tested."""


@dataclass(frozen=True, repr=False)
class Proof:
    """The result of `prove`. Print it to see every finding."""

    step: str
    """The step's name."""
    findings: Mapping[str, Finding]
    """A finding for each claim that the step makes, by claim."""
    problems: Sequence[str]
    """What kept experiments from being made, such as an `observe` that sees no effect."""
    left: Sequence[str]
    """The calls whose effects may still be at the provider."""
    calls: int
    """How many times the step, its undo and its remedy were really called."""

    @property
    def ok(self) -> bool:
        """True if no claim is broken, and there was no problem. Some may still be untested."""
        return not self.problems and all(f.verdict != "broken" for f in self.findings.values())

    def __bool__(self) -> bool:
        return self.ok

    def as_dict(self) -> dict[str, Any]:
        """The same as JSON data, with `ok`."""
        return {"ok": self.ok, **asdict(self)}

    def __repr__(self) -> str:
        tested = [each for each in self.findings.values() if each.verdict != "not tested"]
        untested: dict[str, list[str]] = {}
        for each in self.findings.values():
            if each.verdict == "not tested":
                untested.setdefault(each.detail, []).append(each.claim)
        width = max((len(each.claim) for each in tested), default=0)
        lines = [f"{self.step}: {'ok' if self.ok else 'NOT PROVED'}. Real calls: {self.calls}."]
        lines += (f"  problem: {each}" for each in self.problems)
        lines += (f"  {each.verdict:6}  {each.claim:{width}}  {each.detail}" for each in tested)
        lines += (f"  not tested: {', '.join(names)}. {why}" for why, names in untested.items())
        lines += (f"  left at the provider: {each}" for each in self.left)
        return "\n".join(map(escape, lines))


class Notes:
    """The findings so far. Several experiments may test one claim, and any of them breaks it."""

    def __init__(self) -> None:
        self.findings: dict[str, Finding] = {}
        self.problems: list[str] = []

    @property
    def any_broken(self) -> bool:
        return any(each.verdict == "broken" for each in self.findings.values())

    def held(self, claim: str, detail: str) -> None:
        known = self.findings.get(claim)
        if not known or known.verdict == "not tested":
            self.findings[claim] = Finding(claim, "held", detail)
        elif known.verdict == "held" and detail not in known.detail:
            self.findings[claim] = Finding(claim, "held", f"{known.detail} {detail}")

    def broken(self, claim: str, detail: str) -> None:
        known = self.findings.get(claim)
        if not known or known.verdict != "broken":
            self.findings[claim] = Finding(claim, "broken", detail)

    def untested(self, claim: str, why: str, *, though_held: bool = False) -> None:
        known = self.findings.get(claim)
        if not known or known.verdict == "not tested" or (though_held and known.verdict == "held"):
            self.findings[claim] = Finding(claim, "not tested", why)
