"""Running `doctor`, and reading what it found."""

import json
from typing import Any

import msgspec
from click.testing import CliRunner

from sagas.cli.main import main
from sagas.store.redis.store import RedisStore
from sagas.transport.presence import Presence, versions

MINUTE = 60_000


class Findings:
    def __init__(self, found: list[dict[str, Any]]) -> None:
        self._found = found

    def checks(self, verdict: str) -> set[str]:
        return {each["check"] for each in self._found if each["verdict"] == verdict}

    def verdicts(self, check: str) -> set[str]:
        return {each["verdict"] for each in self._found if each["check"] == check}

    def said(self, check: str, verdict: str) -> str:
        matching = (f for f in self._found if (f["check"], f["verdict"]) == (check, verdict))
        return "\n".join(f"{each['text']} {each['fix']}" for each in matching)


def examined(*words: str) -> Findings:
    result = CliRunner().invoke(main, [*words, "doctor", "--json"], catch_exceptions=False)
    document = json.loads(result.stdout)
    found = Findings(document["findings"])
    wanting = bool(found.checks("problem"))
    assert (result.exit_code, document["ok"]) == (int(wanting), not wanting)
    assert all(bool(each["fix"]) == (each["verdict"] != "ok") for each in document["findings"])
    return found


def note_worker(url: str, namespace: str = "sagas", keeps: bool = True, **changes: Any) -> None:
    """Leave in the store what a sound worker would."""
    sound = Presence("w@host", ["celery"], MINUTE, 0, versions(), [], "token")
    store = RedisStore(url, namespace)
    store.announce(msgspec.json.encode(msgspec.structs.replace(sound, **changes)), 3 * MINUTE)
    if keeps:
        store.take_due(MINUTE, runs=0, messages=0)
