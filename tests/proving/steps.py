"""A true step for the depot, any part of which a test may replace with a false one."""

from functools import partial
from uuid import uuid4

import requests
from urllib3.exceptions import NewConnectionError

from sagas import Catalogue, Ctx, Landed, NotLanded, testing

# A timeout takes as long as the client waits, so only the tests that are about one wait for it.
prove = partial(testing.prove, patience=0)
UNTESTED = {"key_ttl", "settle", "timeouts", "undo.timeouts"}


def fresh():
    return {"item": f"kettle-{uuid4().hex[:6]}"}


def is_refused(error):
    reason = getattr(error.args[0], "reason", None) if error.args else None
    return isinstance(reason, NewConnectionError)


def is_invalid(error):
    return isinstance(error, requests.HTTPError) and error.response.status_code == 422


def declare(
    client,
    *,
    kind="compensable",
    do=None,
    probe=None,
    undo=None,
    undo_probe=None,
    remedy=None,
    before=None,
    undo_options=None,
    **options,
):
    """`True` stands for a true function, and `None` for a true step or undo, and no other."""

    def store(ctx: Ctx, item: str):
        return client.store(item, ctx.key, ref=ctx.key)

    def find(ctx: Ctx):
        found = client.find(ref=ctx.key)
        return Landed(found[0]) if found else NotLanded()

    def remove(ctx: Ctx):
        for number in client.find(ref=ctx.do_key):
            client.remove(number)

    options = {"settle": 0.3, "approval": "never", **options}
    step = getattr(Catalogue(), kind)("parcel.store", **options)(do or store)
    if before:
        step.before()(before)
    if probe:
        step.probe()(find if probe is True else probe)
    if kind == "compensable":
        undone = step.undo(**undo_options or {})(undo or remove)
        if undo_probe:
            undone.probe()(undo_probe)
    if remedy:
        step.remedy(idempotent=True)(remedy)
    return step


def by_item(client):
    """An undo that can't tell its own parcel from another of the same item."""

    def remove(ctx: Ctx, item: str):
        for number in client.find(item=item):
            client.remove(number)

    return remove


def found_by_item(client):
    def find(ctx: Ctx, item: str):
        return Landed(found[0]) if (found := client.find(item=item)) else NotLanded()

    return find


def verdicts(proof, verdict):
    return {name for name, finding in proof.findings.items() if finding.verdict == verdict}
