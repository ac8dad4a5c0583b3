"""Results as labelled text, so that two of them can be set side by side."""

from collections.abc import Mapping
from dataclasses import asdict
from decimal import Decimal

from saga_workers.experiments.beliefs import Beliefs
from saga_workers.experiments.results import ExperimentResult

Facts = dict[str, dict[str, str]]
"""By heading, then by label."""


def believed(beliefs: Beliefs) -> Facts:
    log = beliefs.log
    counts = {"entries": len(log.entries), "erased": log.erased}
    return _as_text(
        {
            "The log": counts | asdict(log.replays_to),
            "The application": asdict(log.state),
            "The inventory": asdict(beliefs.inventory),
            "The payment provider": asdict(beliefs.payments),
            "The inbox": asdict(beliefs.inbox),
        }
    )


def verdict(beliefs: Beliefs) -> tuple[str, str]:
    """Judge the log against the providers. Returns a style and a sentence."""
    log = beliefs.log
    if log.unknown:
        return "warn", f"The log knows that it has no answer about {', '.join(log.unknown)}."
    if not log.replays_to_state:
        return "bad", "The application's state is not what its own log replays to."
    if not log.matches_providers:
        return "bad", "The log is sure of itself, and the providers say otherwise."
    return "good", "The log agrees with the providers."


def outcome(result: ExperimentResult) -> Facts:
    ending = {"run by": result.executor, "status": result.status.replace("_", " ")}
    figures = _as_text({"Outcome": ending | result.metrics, "Violations": result.violations})
    return figures | believed(result.beliefs)


def differences(
    before: ExperimentResult, after: ExperimentResult
) -> list[tuple[str, str, str, str]]:
    """The heading, the label, and the two values."""
    old = outcome(before)
    return [
        (heading, label, old[heading][label], value)
        for heading, facts in outcome(after).items()
        for label, value in facts.items()
        if old[heading][label] != value
    ]


def _as_text(groups: Mapping[str, Mapping[str, object]]) -> Facts:
    return {
        heading: {label.replace("_", " "): _text(value) for label, value in facts.items()}
        for heading, facts in groups.items()
    }


def _text(value: object) -> str:
    if isinstance(value, dict):
        return " + ".join(f"{qty} {sku}" for sku, qty in sorted(value.items())) or "empty"
    return f"{value.normalize():f}" if isinstance(value, Decimal) else str(value)
