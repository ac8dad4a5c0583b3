"""`redact`."""

from typing import Unpack

from sagas.api.decisions import Signed
from sagas.api.listing import lacks_archive
from sagas.cli import options, screen
from sagas.cli.decide import open_run, print_decision
from sagas.cli.target import Target
from sagas.core.filters import Filter


@options.command
@options.run_argument
@options.decision
def redact(
    target: Target, name: str, dry_run: bool, as_json: bool, **signed: Unpack[Signed]
) -> None:
    """Erase an ended run's values for good, in Redis and in the archive.

    Its history stays, and still verifies. It can no longer be undone.
    """
    # Asked first, since a redacted run no longer counts as copied.
    lacking = lacks_archive(target.directory._backend(), Filter())
    print_decision(open_run(target, name, dry_run).redact(**signed), "redact", dry_run, as_json)
    if lacking:
        screen.note(
            "If the run was archived, SQL still has its values until a keeper erases them. "
            "To erase them now, redact it with the archive: --archive URL, or the app's archive=."
        )
