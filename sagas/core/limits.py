"""The format version and the stated limits."""

from sagas.core.errors import Refused

FORMAT = 1
"""That of messages, and of every run that uses nothing newer, so older workers can serve it."""
NEWEST_FORMAT = 2
"""That of a run which uses anything that format 1 lacks. docs/architecture.md has the list."""

MAX_VALUE_BYTES = 1024 * 1024
MAX_DEPTH = 64
MAX_STEPS = 10_000
MAX_PROPOSED_STEPS = 1_000
MAX_CONCURRENCY = 100
MAX_NESTED_CONCURRENCY = 1_000
MAX_NESTING = 8
MAX_LOCKS = 100
MAX_LIMIT = 1_000
MAX_CHILD_DEPTH = 8
MAX_META = 16
MAX_PROGRESS_BYTES = 4_096
MAX_WAITING_SIGNALS = 1_000
MAX_NAME_LENGTH = 100
MAX_KEY_LENGTH = 200
MAX_TEXT_LENGTH = 2_000
MAX_DIFF_LENGTH = 20_000
MAX_TRACEBACK_LENGTH = 6_000


def require_known_format(found: int, what: str) -> None:
    if found > NEWEST_FORMAT:
        raise Refused(
            f"{what} has format {found}, and this release reads up to format {NEWEST_FORMAT}. "
            "Upgrade celery-sagas."
        )
