"""Checks a proposal against its menu, and reports everything that is wrong in one pass."""

import dataclasses
import difflib
from typing import Any, Literal

import msgspec

from sagas.authoring.planner.menu import Offers
from sagas.authoring.planner.proposals import Item, listed, quote, read_proposal
from sagas.core.enums import FindingCode as Code
from sagas.core.enums import Kind
from sagas.core.errors import InvalidInput
from sagas.core.nodes import PROPOSAL, PlanStep, Reference, Unresolved, evaluate
from sagas.core.notes import plain
from sagas.core.plan import RunPlan
from sagas.core.secrets import masked
from sagas.core.validation import validate
from sagas.core.wall import place_wall
from sagas.reports.impact import impact, impact_step, known_args
from sagas.reports.models import Asking, Finding, ImpactStep, ProposedStep, Review


def review(offers: Offers, proposal: object, input: Any) -> tuple[Review, RunPlan | None]:
    """Return the review, and the plan if the proposal is accepted. `input` is a JSON value."""
    read = read_proposal(proposal, {*map(str.casefold, offers.steps)})
    reviewer = _Reviewer(offers, masked(input))
    reviewer.findings += read.findings
    if read.items is not None:
        for position, item in enumerate(read.items, 1):
            reviewer.add_step(position, item)
        reviewer.check_whole_plan()
    findings = sorted(reviewer.findings, key=lambda finding: finding.position or 0)
    accepted = not any(finding.blocks for finding in findings)
    blamed = {finding.position for finding in findings if finding.blocks}
    ids = list(reviewer.positions)
    steps = [offers.planned(step_id, reviewer.args.get(step_id, ())) for step_id in ids]
    verdict = Review(
        accepted=accepted,
        findings=findings,
        impact=impact([], [reviewer.impact_of(step) for step in steps]),
        feedback=_feedback(accepted, findings, ids),
        proposal=read.text,
        steps=[
            dataclasses.replace(step, decision="refused") if position in blamed else step
            for position, step in enumerate(reviewer.proposed, 1)
        ],
        args=reviewer.args,
    )
    if not accepted:
        return verdict, None
    declared = offers.declarations()
    catalogue = {step.step: declared[step.step] for step in steps}
    document = msgspec.structs.replace(offers.document, steps=tuple(steps), catalogue=catalogue)
    return verdict, validate(document)


def _feedback(accepted: bool, findings: list[Finding], ids: list[str]) -> str:
    verdict = "The plan was refused, and nothing has run. Put all this right and send it again:"
    if accepted:
        verdict = f"The plan was accepted: {', '.join(ids)}."
    return "\n".join([verdict, *(f"- {finding.text} [{finding.code}]" for finding in findings)])


class _Reviewer:
    def __init__(self, offers: Offers, input: Any) -> None:
        self.offers, self.input = offers, input
        self.findings: list[Finding] = []
        self.proposed: list[ProposedStep] = []
        self.positions: dict[str, int] = {}
        self.args: dict[str, dict[str, Any]] = {}
        self._ids = {step_id.casefold(): step_id for step_id in offers.steps}

    def add_step(self, position: int, item: Item | None) -> None:
        step_id = self._ids.get(item.name.strip().casefold()) if item else None
        decision: Literal["accepted", "dropped"] = "accepted" if step_id else "dropped"
        name = item.name[:200] if item else ""
        self.proposed.append(ProposedStep(name=name, step_id=step_id, decision=decision))
        if item is None:
            return
        if step_id is None:
            self._unknown(position, item.name)
        elif step_id in self.positions:
            problem = f"repeats step {self.positions[step_id]}. Each step runs once: remove one."
            self._report(Code.REPEATED_STEP, step_id, problem, position)
        else:
            self.positions[step_id] = position
            self._arguments(step_id, item.args)

    def check_whole_plan(self) -> None:
        offers, positions = self.offers, self.positions
        for step_id in offers.steps:
            if step_id not in positions and step_id not in offers.optional:
                self._missing(f'The plan must include "{step_id}". Add it.')
        for step_id, position in positions.items():
            for needed in offers.needs(step_id):
                uses = f'uses the output of "{needed}"'
                if positions.get(needed, 0) > position:
                    self._report(Code.WRONG_ORDER, step_id, f"{uses}. Move it after that step.")
                elif needed not in positions and needed in offers.optional:
                    self._report(Code.MISSING_STEP, step_id, f"{uses}. Add that step before it.")
        self._check_pivot()
        if not positions and len(offers.optional) == len(offers.steps):
            self._missing(f"The plan has no steps. Choose from: {listed(list(offers.steps), 50)}.")

    def _check_pivot(self) -> None:
        offers, positions = self.offers, self.positions
        offered = [step_id for step_id in offers.steps if offers.kind(step_id) is Kind.PIVOT]
        wall, extra_pivots, too_early = place_wall((each, offers.kind(each)) for each in positions)
        for second in extra_pivots:
            problem = f'is a second point of no return, after "{wall}". Keep only one.'
            self._report(Code.SECOND_PIVOT, second, problem)
        for step_id in positions:
            if offers.kind(step_id) is not Kind.RETRIABLE:
                continue
            if step_id in too_early:
                problem = f'may run only once "{wall}" has. Move it after that step.'
                self._report(Code.WRONG_ORDER, step_id, problem)
            elif offered and wall not in offered and offers.optional.issuperset(offered):
                either = " or ".join(map(quote, offered))
                self._report(Code.MISSING_STEP, step_id, f"may run only after {either}. Add that.")

    def _unknown(self, position: int, name: str) -> None:
        drops = self.offers.drops_unknown
        nearest = difflib.get_close_matches(name[:200].casefold(), self._ids, n=1)
        hint = f"The steps on offer are {listed(list(self.offers.steps), 50)}."
        if nearest:
            hint = f'Did you mean "{self._ids[nearest[0]]}"?'
        fate = ", so it was removed" if drops else ""
        text = f"Step {position}, {quote(name)}, is not on offer{fate}. {hint}"
        self.findings.append(
            Finding(code=Code.UNKNOWN_STEP, text=text, position=position, blocks=not drops)
        )

    def _arguments(self, step_id: str, given: dict[str, Any]) -> None:
        questions = self.offers.questions[step_id]
        spelt = {name.casefold(): name for name in questions}
        pinned = self.offers.definition(step_id).parameters.keys() - questions.keys()
        answers: dict[str, Any] = {}
        forbidden = []
        for key, value in given.items():
            name = key if key in questions or key in pinned else spelt.get(key.casefold())
            if name not in questions:
                forbidden.append(key)
            elif name in answers:
                self._report(Code.UNREADABLE, step_id, f'is given "{name}" twice. Keep one.')
            else:
                answers[name] = value
        if forbidden:
            yours = f"You may set only {listed(list(questions))}." if questions else "Give it none."
            problem = f"has arguments that are not yours to set: {listed(forbidden)}. {yours}"
            self._report(Code.FORBIDDEN_ARGUMENT, step_id, problem)
        for name, question in questions.items():
            if answers.get(name) is None and not (name in answers and question.takes_null):
                if question.required or (default := question.default(self.input)).problems:
                    self._report(Code.MISSING_ARGUMENT, step_id, f'needs the argument "{name}".')
                elif question.bounded:
                    # Pinned as it was checked, since a deploy could change it.
                    self.args.setdefault(step_id, {})[name] = default.value
                continue
            value, problems = question.answer(answers[name], self.input)
            for problem in problems:
                said = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in problem[:1000])
                self._report(Code.INVALID_ARGUMENT, step_id, f'has a wrong "{name}": it {said}.')
            if not problems:
                self.args.setdefault(step_id, {})[name] = value

    def impact_of(self, step: PlanStep) -> ImpactStep:
        args, later = known_args(step, lambda value: evaluate(value, self._root))
        declared = self.offers.definition(step.id).declaration
        approval = self._asking(step.id, args, later) if declared.approval == "rule" else None
        return impact_step(step, declared, plain(args), later, approval)

    def _asking(self, step_id: str, args: dict[str, Any], later: dict[str, str]) -> Asking:
        """The rule is asked now if all that it reads is known. It is asked again at the call."""
        definition = self.offers.definition(step_id)
        assert definition.rule
        # A review has only a secret's mask.
        hidden = {name for name, codec in definition.codecs.items() if codec.secret}
        if (later.keys() | hidden) & definition.rule.signature.parameters.keys():
            return "maybe"
        try:
            return "yes" if definition.needs_approval(msgspec.json.encode(args)) else "no"
        except InvalidInput:
            return "maybe"
        except Exception:
            return "yes"

    def _root(self, reference: Reference) -> Any:
        if reference.step not in (None, PROPOSAL):
            raise Unresolved
        return {"args": self.args} if reference.step else self.input

    def _missing(self, text: str) -> None:
        self.findings.append(Finding(code=Code.MISSING_STEP, text=text))

    def _report(self, code: Code, step_id: str, problem: str, position: int | None = None) -> None:
        position = position or self.positions[step_id]
        text = f'Step {position}, "{step_id}", {problem}'
        self.findings.append(Finding(code=code, text=text, position=position))
