"""Someone on call: truthful about the provider, but free to try any verb at any time."""

from contextlib import suppress
from functools import partial

from sagas import Conflict, NotFound, Refused, StoreUnavailable
from sagas.core.decide.repair import target_of_resolve
from sagas.core.words import Operation
from sagas.testing.scheduler import Process


class Person:
    def __init__(self, history):
        self.history, self.rng, self.ledger = history, history.rng, history.ledger

    def meddle(self):
        run, step = self.history.run, self.rng.choice(self.history.plan.steps).id
        state = self.history.state()
        if state.header.active and self.rng.random() < 0.8:
            step = self.rng.choice(state.header.active)
        verbs = {
            "approve": (6, self._approve),
            "deny": (1, lambda: [run.deny(r.id) for r in self.history.report().approvals[:1]]),
            "cancel": (1, run.cancel),
            "abandon": (0.1, run.abandon),
            "retry": (3, lambda: run.retry(step)),
            "probe": (2, lambda: run.probe(step)),
            "skip": (1, lambda: run.skip(step)),
            "undo": (2, self.try_undo),
            "resolve": (4, lambda: self._resolve(step)),
        }
        [verb] = self.rng.choices(list(verbs), [weight for weight, _ in verbs.values()])
        self._try(verbs[verb][1])

    def repair(self):
        """Do what `why` advises."""
        run, reason = self.history.run, self.history.report().reason
        if reason.step_id is None:
            # A session that was left with a wall standing.
            return self.try_undo() or self._try(self.history.caller.close)
        for action in (lambda: self._resolve(reason.step_id), lambda: run.retry(reason.step_id)):
            if self._try(action):
                return True
        return False

    def approve(self):
        if self.history.run:
            self._try(self._approve)

    def try_undo(self):
        rng, run = self.rng, self.history.run
        extent = rng.choice(
            [{}, {"last": rng.randint(1, 3)}, {"to": rng.choice(self.history.plan.steps).id}]
        )
        options = {**extent, "key": f"u{rng.randrange(10**9)}", "force": rng.random() < 0.5}
        self.history.promises.undos_asked[options["key"]] = options
        if rng.random() < 0.3:
            # The request is sent twice.
            again = partial(self._try, partial(run.undo, **options))
            self.history.clock.spawn(Process("person"), again, rng.choice([0, 5_000, 60_000]))
        return self._try(lambda: run.undo(**options))

    def _try(self, action):
        with suppress(Refused, Conflict, NotFound, StoreUnavailable):
            action()
            return True
        return False

    def _approve(self):
        for request in self.history.report().approvals:
            permit = (request.step_id, request.args)
            self.history.promises.permits.append(permit)
            try:
                self.history.run.approve(request.id)
            except (Refused, Conflict):
                self.history.promises.permits.remove(permit)
                raise

    def _resolve(self, step):
        state, ledger = self.history.state(), self.ledger
        operation, op = target_of_resolve(state, step)
        landed = bool(ledger.effects(step, operation))
        if op.dispute:
            ledger.reverse_duplicates(step, operation)
            if operation is Operation.DO:
                landed = ledger.fate(step) == "standing"
        output = {"output": "by hand"} if landed else {}
        self.history.run.resolve(step, landed=landed, if_version=state.header.version, **output)
