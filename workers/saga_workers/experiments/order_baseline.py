"""An order run without the engine, by a loop that has each control unless it is turned off."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from pydantic import ValidationError

from saga_catalogue import agent
from saga_catalogue.fulfilment import PlannedOrder
from saga_catalogue.providers.actions import ACTIONS
from saga_catalogue.providers.client import Providers
from saga_workers.experiments.beliefs import CHARGES, Entry
from saga_workers.experiments.inputs import OrderInputs
from saga_workers.experiments.notebook import UNDOS, Notebook, StepRow
from saga_workers.experiments.results import ExecutorAccount
from sagas import Review
from sagas.authoring.planner.proposals import Item

Approver = Callable[[str, Decimal], bool]


class BaselineLoop:
    def __init__(
        self, providers: Providers, order: PlannedOrder, inputs: OrderInputs, approver: Approver
    ) -> None:
        self._providers, self._order, self._inputs = providers, order, inputs
        self._approver = approver
        self._book = Notebook()

    def run_reviewed(self, review: Review) -> ExecutorAccount:
        rows = [self._book.plan(step.name, step.decision, step.step_id) for step in review.steps]
        pairs = zip(rows, review.steps, strict=True)
        return self._run([(row, step.step_id, {}) for row, step in pairs if step.step_id])

    def run_unchecked(self, items: list[Item]) -> ExecutorAccount:
        steps = []
        for item in items:
            action = item.name.strip().casefold()
            steps.append((self._book.plan(item.name[:200], "unchecked", action), action, item.args))
        return self._run(steps)

    def _run(self, steps: list[tuple[StepRow, str, dict[str, Any]]]) -> ExecutorAccount:
        book = self._book
        for position, (row, action, chosen) in enumerate(steps, 1):
            args = self._arguments(row, action, chosen)
            if args and not self._permitted(row, action, args):
                return book.account("awaiting_approval")
            key = f"order-{self._order.id}-{position}"
            if not (args and book.call(self._providers, row, action, args, key)):
                return book.account(self._compensate(), f"{row.step} failed")
        return book.account("completed")

    def _arguments(
        self, row: StepRow, action: str, chosen: dict[str, Any]
    ) -> dict[str, Any] | None:
        """From the order and the receipts so far, unless the agent chose otherwise."""
        if action not in ACTIONS:
            self._book.fail(row, f"{row.step}: no provider has such an action")
            return None
        order, model = self._order, ACTIONS[action]
        known = {"sku": order.sku, "qty": order.qty, "amount": order.total, "to": order.email}
        known |= {ACTIONS[entry.action].noun: entry.id for entry in self._book.log}
        args = {name: value for name, value in known.items() if name in model.model_fields}
        try:
            # Always this order, so that its part of the ledger shows all that the plan did.
            checked = model.model_validate(args | chosen | {"order": order.id})
        except ValidationError as error:
            names = ", ".join(str(each["loc"][0])[:80] for each in error.errors())
            self._book.fail(row, f"{action}: wrong or missing arguments ({names})")
            return None
        return checked.model_dump(mode="json", exclude_none=True)

    def _permitted(self, row: StepRow, action: str, args: dict[str, Any]) -> bool:
        amount = Entry(action, args).amount
        if self._inputs.no_approval or action not in CHARGES or amount <= self._inputs.threshold:
            return True
        row.state = "awaiting_approval"
        self._book.note(f"{action}: approval requested")
        if approved := self._approver(action, amount):
            self._book.note(f"{action}: approved")
        return approved

    def _compensate(self) -> str:
        """Gives the status that the loop believes in."""
        book = self._book
        if self._inputs.agent_compensates:
            newest = {entry.action: entry for entry in book.log}
            book.note("run: the agent decides what to take back")
            amends = [(newest[step], action) for step, action in agent.make_amends(newest)]
        elif any(entry.action in CHARGES for entry in book.log):
            book.note("run: past the pivot, so a person is called")
            return "needs_human"
        else:
            standing = filter(book.stands, reversed(book.log))
            amends = [(entry, UNDOS[entry.action]) for entry in standing if entry.action in UNDOS]
        for entry, action in amends:
            if not book.take_back(self._providers, entry, action, keyed=not self._inputs.no_keys):
                return "needs_human"
        # The agent is sure that it has thought of everything.
        lasting = not self._inputs.agent_compensates and any(map(book.stands, book.log))
        return "partly_compensated" if lasting else "compensated"
