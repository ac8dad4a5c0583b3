"""Whether runs are moving: the keeper, and calls that no worker takes."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from sagas.admin.doctor.findings import Finding, listed
from sagas.api.client import Directory
from sagas.api.run import Run
from sagas.core.errors import NotFound, Refused
from sagas.core.messages import CallMail, decode_mail
from sagas.reports.build import STALLED_LEASES
from sagas.store.redis.store import RedisStore
from sagas.store.redis.survey import Survey, unclaimed_mail
from sagas.transport.presence import SILENT_LEASES

UNREADABLE = Finding("stalled", "unchecked", "No run can be read here.", "Upgrade the server.")

_MOST_MESSAGES = 5_000
_START = "Start a worker, or `sagas -A MODULE keeper`."


def keeper(seen: Survey, lease: int) -> Iterator[Finding]:
    def ago(time: int | None) -> int:
        return 0 if time is None else max(seen.now - time, 0)

    if seen.pulse is None or ago(seen.pulse) > SILENT_LEASES * lease:
        when = f"for {ago(seen.pulse) / 1000:,.0f} s" if seen.pulse else "in this namespace yet"
        text = f"No keeper has worked {when}, so no timer fires and no crash is noticed."
        yield Finding("keeper", "problem", text, _START)
        return
    lag, unsent = ago(seen.oldest_timer), ago(seen.oldest_unsent)
    if lag > lease:
        text = f"Keepers are {lag / 1000:,.0f} s behind with their timers."
        yield Finding("keeper", "problem", text, "Add a worker or a keeper, or unload Redis.")
    if unsent > lease:
        text = f"A message has been unsent for {unsent / 1000:,.0f} s. Sending takes the app."
        yield Finding("keeper", "problem", text, _START)
    if max(lag, unsent) <= lease:
        yield Finding("keeper", "ok", f"At work, {lag / 1000:.1f} s behind.")


def stalled(directory: Directory, store: RedisStore) -> Finding:
    """Each queued call has a message, so this costs nothing for the runs that are not waiting."""
    backend, runs = directory._backend(), set()
    texts = list(islice(unclaimed_mail(store), _MOST_MESSAGES + 1))
    for encoded in texts:
        with suppress(ValueError):
            if isinstance(mail := decode_mail(encoded), CallMail):
                runs.add(mail.run_id)
    found, partly = [], len(texts) > _MOST_MESSAGES
    for run_id in sorted(runs):
        # A run that can't be read is for `sagas verify` to name.
        with suppress(NotFound, Refused, ValueError):
            if Run(backend, run_id, None).summary().stalled:
                found.append(run_id)
    if found:
        text = f"A call has been queued for {STALLED_LEASES} leases in {listed(found)}"
        text += ", at least." if partly else "."
        fix = "Add workers to the queue that `sagas why RUN` names. See `sagas ls --stalled`."
        return Finding("stalled", "problem", text, fix)
    if partly:
        text = f"Only the runs of {_MOST_MESSAGES:,} waiting messages were read. None is stalled."
        return Finding("stalled", "unchecked", text, "Run `sagas ls --stalled`.")
    return Finding("stalled", "ok", "No run is stalled.")
