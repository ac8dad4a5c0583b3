"""A model provider, and the step code that calls it."""

import json
import random

from mcp.shared.exceptions import MCPError

from sagas import Landed, NotLanded, Rejected, Unavailable
from sagas.core.enums import Operation, Outcome
from sagas.core.errors import InvalidInput
from sagas.guard.steps import ErrorReply, ToolCode
from sagas.mcp.outcomes import Replies, did_nothing
from tests.simulation.ledger import Request
from tests.simulation.shapes import Script

THRESHOLD = 150
MISHAPS = ["reject", "timeout", "hang", "slow", *["unavailable", "error", "kill", "freeze"] * 2]


class Declined(Exception):
    """A client's error that the step lists in `rejects=`."""


class Throttled(Exception):
    """A client's error that the step lists in `unavailable=`."""


class ModelStep:
    def __init__(self, history, name):
        self.history, self.name = history, name
        self.declaration = history.plan.declaration(name)

    def planned_args(self, saga, node):
        return node.args

    def record_args(self, values):
        # A default that differs each time shows up any attempt that does not use the record.
        return json.dumps({**values, "nonce": self.history.rng.randrange(10**6)}).encode()

    def needs_approval(self, args, before=None):
        return json.loads(args)["amount"] > THRESHOLD

    def bind(self, operation, probe, args, result, before=None):
        provider, policy = self.history.provider, self.declaration.policy(operation)
        if probe:
            return lambda ctx: provider.probe(ctx.step_id, ctx.key)
        if policy.takes_result and result is None and not policy.when_unknown:
            raise InvalidInput("no result was recorded")
        return lambda ctx: provider.call(
            Request(ctx.step_id, operation, ctx.attempt, ctx.key, ctx.do_key, json.loads(args))
        )

    def is_async(self, operation, probe):
        return False

    def record_output(self, operation, value):
        if self.history.unlucky(0.02):
            raise InvalidInput("the output is not JSON")
        return json.dumps(value).encode()

    def classify(self, operation, error):
        if isinstance(error, AssertionError):
            raise error
        if isinstance(error, ErrorReply):
            return ToolCode(self.declaration, None).classify(operation, error)
        if isinstance(error, Rejected | Declined):
            return Outcome.REJECTED
        passing = isinstance(error, Unavailable | Throttled)
        return Outcome.UNAVAILABLE if passing else Outcome.UNKNOWN


class Provider:
    def __init__(self, history):
        self.history, self.rng, self.ledger = history, history.rng, history.ledger
        self.world, self.clock = history.world, history.world.clock
        self.mishaps = self.rng.choice([MISHAPS, self.rng.sample(MISHAPS, 3)])
        if history.unruly and self.rng.random() < 0.3:
            self.mishaps = ["freeze", "freeze", self.rng.choice(["slow", "error"])]
        if history.theme == "overrun":
            self.mishaps = ["error", "hang"]
        self.is_mcp = random.Random(f"mcp/{history.seed}").random() < 0.3
        self.is_mcp &= isinstance(history.plan, Script)
        self.client_retries = random.Random(f"client/{history.seed}").random() < 0.25

    def _answers_with_errors(self, request):
        """As a guard's server does. A guard's sessions have no walls."""
        plan = self.history.plan
        return plan.session and self.is_mcp and request.step not in plan.walls

    def probe(self, step, key):
        history = self.history
        if history.unlucky(history.rates.provider):
            self.clock.sleep(self.rng.randint(0, 6_000))
        found = self._look_up(step, key)
        history.log(f"provider answers a probe of {step}: {type(found).__name__}")
        if history.unlucky(history.rates.provider):
            self.clock.sleep(self.rng.randint(0, self.rng.choice([9_000, 40_000])))
            if self.rng.random() < 0.4:
                raise ConnectionResetError
        return found

    def _look_up(self, step, key):
        return Landed(key) if self.ledger.has_key(step, key) else NotLanded()

    def call(self, request):
        history, rng, process = self.history, self.rng, self.clock.current
        policy = history.plan.declaration(request.step).policy(request.operation)
        history.promises.on_call(request)
        self.ledger.requests.append(request)
        mishap = rng.choice(self.mishaps) if history.unlucky(history.rates.provider) else "none"
        if history.theme == "late pivot" and mishap != "none":
            wall = request.step in history.plan.walls
            mishap = "freeze" if wall else "none" if request.operation is Operation.DO else "error"
        if history.theme == "late effect" and mishap != "none":
            mishap = "freeze" if request.operation is Operation.DO else rng.choice([mishap, "none"])
        if request.operation is Operation.DO and request.step == history.doomed:
            mishap = rng.choice([mishap, "reject"]) if history.stormy else "none"
        declined = history.plan.name(request.step) in history.plan.declined
        if request.operation is Operation.DO and declined and history.unlucky(0.8):
            mishap = "reject"
        history.log(f"{process.name} calls {_name(request)} #{request.attempt}: {mishap}")
        left = max(process.deadline - self.clock.now, 0)
        try:
            match mishap:
                case "reject" | "unavailable" if self.client_retries:
                    ends_in = rng.randint(0, min(left, 3_000))
                    # With no probe, the manual says to turn the client's retries off.
                    if policy.probe:
                        history.log("the client tries twice, and raises only the second error")
                        self._send_off(request, policy, ends_in + policy.settle)
                    self.clock.sleep(ends_in)
                    raise Declined if mishap == "reject" else Throttled
                case "reject" | "unavailable":
                    self.clock.sleep(rng.randint(0, min(left, 300)))
                    raise Rejected if mishap == "reject" else Unavailable
                case "error" | "timeout":
                    ends_in = left if mishap == "timeout" else rng.randint(0, left)
                    self._send_off(request, policy, ends_in + policy.settle)
                    self.clock.sleep(ends_in)
                    if mishap == "error" and self._answers_with_errors(request):
                        history.log("the server answers with an error, whatever it has done")
                        reply = MCPError(-32602, "Invalid request parameters")
                        certain = did_nothing(request.step, reply, Replies(), fails_cleanly=False)
                        raise ErrorReply(reply, "it failed", certain=certain)
                    raise ConnectionResetError
                case "kill":
                    self._send_off(request, policy, left + policy.settle)
                    self.world.kill()
                case "freeze":
                    history.freeze()
                case "hang":
                    self.clock.sleep(rng.randint(left, 3 * policy.timeout))
                case _:
                    self.clock.sleep(rng.randint(0, min(left, 300)))
            if not self._in_time(policy):
                if not history.unruly:
                    raise ConnectionResetError
                history.break_the_assumption()
            reply = self._land(request, policy)
            if mishap == "slow":
                self.clock.sleep(max(process.deadline - self.clock.now - 1, 0))
            if mishap == "freeze" and rng.random() < 0.3:
                raise ConnectionResetError
            return reply
        finally:
            request.in_flight = request.travelling

    def _in_time(self, policy):
        """Within `timeout + settle`, or while the worker's lease says it is still at work."""
        process = self.clock.current
        if self.clock.now <= process.deadline + policy.settle:
            return True
        return self.history.holds_lease(process.message)

    def _send_off(self, request, policy, within):
        """The request outlives the call. It lands in time, or never."""
        if self.rng.random() < 0.3 or not self._in_time(policy):
            return
        if self.clock.now > self.clock.current.deadline:
            within = 0
        request.travelling = True

        def arrive():
            request.travelling = request.in_flight = False
            self._land(request, policy)

        delay = self.rng.choice([0, within, self.rng.randint(0, within)])
        if delay:
            self.clock.at(self.clock.now + delay, arrive)
        else:
            arrive()

    def _land(self, request, policy):
        process = self.clock.current
        overran = process and self.clock.now > process.deadline + policy.settle
        if (
            overran
            and policy.idempotent
            and self.ledger.forgot(request.key, policy, self.clock.now)
        ):
            self.history.break_the_assumption()
        applied = self.ledger.apply(request, policy, self.clock.now)
        self.history.log(f"provider {'applies' if applied else 'replays'} {_name(request)}")
        self.history.promises.on_landing(request)
        return request.key


def _name(request):
    return f"{request.step}.{request.operation}"
