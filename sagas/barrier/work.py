"""What the barrier needs of a transaction, whether SQLAlchemy or Django holds it."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

from sagas.adapters.django import connection_of
from sagas.barrier.django import DjangoWork
from sagas.barrier.transactions import SqlAlchemyWork
from sagas.sql.barrier import Connection


class Savepoint(Protocol):
    def commit(self) -> None: ...

    def rollback(self) -> None: ...


class Work(Protocol):
    """The service's transaction."""

    @property
    def connection(self) -> Connection: ...

    def join(self) -> None:
        """Make sure that the database has begun a transaction. Call it first."""

    def savepoint(self) -> Savepoint: ...

    def no_commit(self, block: Any) -> AbstractContextManager[None]:
        """Make a commit raise while the barrier's block, which is this savepoint, is running."""

    def has_ended(self) -> bool:
        """Whether the transaction that was joined has been committed or rolled back."""

    def flush(self) -> None:
        """Send the block's writes to the database, or raise if they are lost."""

    def commit(self) -> None: ...

    def rollback(self) -> None: ...

    def rollback_to(self, outer: Any) -> None:
        """Roll back this savepoint and all those inside it."""

    def warn_if_rolled_back(self) -> None: ...

    def upgrade(self) -> None:
        """Create or migrate the barrier's table."""


def work_of(db: object, if_async: str, *, commit: bool) -> Work:
    """`commit` says whether the barrier is to end the transaction."""
    if (django := _django(db)) is not None:
        return DjangoWork(django, commit=commit)
    return SqlAlchemyWork(db, if_async)


@contextmanager
def joined(db: object, if_async: str) -> Iterator[Work]:
    """The caller's transaction. Outside `atomic`, Django's callers expect a commit at once."""
    own = (django := _django(db)) is not None and not django.in_atomic_block
    work = work_of(db, if_async, commit=own)
    work.join()
    with committing(work) if own else nullcontext():
        yield work


@contextmanager
def committing(work: Work) -> Iterator[None]:
    try:
        yield
        work.commit()
    except BaseException:
        work.rollback()
        raise


def _django(db: object) -> Any | None:
    return connection_of(db) if "django.db" in sys.modules else None
