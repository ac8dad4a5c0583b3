"""`Barrier`, and the functions that probe, prune and migrate its table.

Two savepoints enclose a barrier's block. The outer holds the barrier's rows and the inner the
service's writes, so a rejection can keep the first and drop the second.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Protocol, Self

import sqlalchemy as sa
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from sqlalchemy.orm import scoped_session

from sagas.barrier.transactions import ENDED_EARLY, Db
from sagas.barrier.work import committing, joined, work_of
from sagas.core.context import Duration, Landed, NotLanded, Rejected, Unavailable, to_milliseconds
from sagas.core.errors import Conflict, InvalidInput, InvalidPlan
from sagas.core.limits import MAX_VALUE_BYTES
from sagas.sql import barrier as rows
from sagas.sql.barrier import MAX_KEY_LENGTH, BarrierRecord, CallState


class DjangoConnection(Protocol):
    """`django.db.connection`, or one of `django.db.connections`."""

    @property
    def in_atomic_block(self) -> bool: ...


SyncDb = Db | scoped_session[Any] | DjangoConnection

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

    AnyDb = SyncDb | AsyncSession | AsyncConnection

_ANY: TypeAdapter[Any] = TypeAdapter(Any)
_ATTEMPT = re.compile("[1-9][0-9]{0,8}")


class Barrier:
    """Makes a call take effect only once, by recording its key in the same transaction.

        with Barrier(session, key, args=body, commit=True) as call:
            if call.due:
                call.output = reserve(session, body)
        return call.output

    Args:
        db: A SQLAlchemy session or connection, or a Django connection, on PostgreSQL or SQLite.
            With an async one, write `async with`.
        key: The call's idempotency key, `ctx.key`: up to 255 printable characters.
        args: The call's arguments. Only a digest is stored, to detect a key that is reused.
        do_key: In an undo or remedy, `ctx.do_key`: the key of the call that it compensates.
        attempt: `ctx.attempt`. With it, a request that arrives after a probe has answered "not
            landed" is refused.
        commit: If true, the barrier commits when the block ends. Otherwise you must.

    Raises:
        Rejected: On entering, if the key was rejected before, or its undo has already arrived.
        Conflict: On entering, if the key was used before with other arguments.
        Unavailable: On entering, if a probe has answered that this attempt did not land.
    """

    def __init__(
        self,
        db: "AnyDb",
        key: str,
        *,
        args: object = None,
        do_key: str | None = None,
        attempt: int | str | None = None,
        commit: bool = False,
    ) -> None:
        self._given, self._commit = db, commit
        self._key = _checked_key(key, "key")
        self._do_key = None if do_key is None else _checked_key(do_key, "do_key")
        if key == do_key:
            raise InvalidInput(f"an undo needs a key of its own, but {key!r} is its do_key too.")
        if do_key is None and key.startswith("undo-"):
            raise InvalidInput(
                f"{key!r} is the key of an undo or remedy, so the barrier needs its do_key too."
            )
        self._attempt = _checked_attempt(attempt)
        self._digest = _args_digest(args)
        self._used = self._inside = self._due = self._asked = False
        self._replayed = self._landed = False
        self._output: Any = None
        self._do: BarrierRecord | None = None

    @classmethod
    def from_headers(
        cls,
        db: "AnyDb",
        headers: Mapping[str, str],
        *,
        args: object = None,
        do_key: str | None = None,
        commit: bool = False,
    ) -> Self:
        """Make a barrier from the headers that an HTTP step sends.

        Args:
            db: A session or connection, as for `Barrier`.
            headers: The request's headers. `Idempotency-Key` is required. `Saga-Attempt` and
                `Saga-Do-Key` are used if they are there.
            args: The call's arguments. Only a digest is stored, to detect a key that is reused.
            do_key: The key of the call to compensate, if it came another way than `Saga-Do-Key`.
            commit: If true, the barrier commits when the block ends. Otherwise you must.
        """
        key = _header(headers, "Idempotency-Key")
        if key is None:
            raise InvalidInput("the request has no Idempotency-Key header.")
        if do_key is None:
            do_key = _header(headers, "Saga-Do-Key")
        attempt = _header(headers, "Saga-Attempt")
        return cls(db, key, args=args, do_key=do_key, attempt=attempt, commit=commit)

    @property
    def due(self) -> bool:
        """Whether to do the work now. Every block must check it.

        It is false for a repeat, and for an undo or remedy that has nothing to compensate.
        """
        self._asked = self._inside
        return self._due

    @property
    def replayed(self) -> bool:
        """Whether the output or the rejection is that of an earlier call with this key."""
        return self._replayed

    @property
    def output(self) -> Any:
        """Set it in the block. After the block it is JSON data, the same for every repeat."""
        if not (self._inside or self._landed):
            raise RuntimeError("the call has no output, since it has not landed.")
        return self._output

    @output.setter
    def output(self, value: Any) -> None:
        if not (self._inside and self._due):
            raise RuntimeError("set call.output in the barrier's block, under `if call.due:`.")
        self._output = value

    @property
    def do_output(self) -> Any:
        """In an undo or remedy that is due: the output of the call that it compensates."""
        if not (self._do and self._due):
            raise RuntimeError("call.do_output needs a do_key, and belongs under `if call.due:`.")
        return json.loads(self._do.outcome or "null")

    @property
    def _never_saw_do(self) -> bool:
        """Whether this is an undo or remedy whose do has left no row at all."""
        return self._do is not None and self._do.state == CallState.OPEN

    def __enter__(self) -> Self:
        self._open(self._given)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close(error)

    async def __aenter__(self) -> Self:
        await self._async().run_sync(self._open)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._async().run_sync(lambda _: self._close(error))

    def _async(self) -> Any:
        if not hasattr(self._given, "run_sync"):
            raise InvalidInput(
                "`async with Barrier` takes an AsyncSession or AsyncConnection, not "
                f"{type(self._given).__name__}."
            )
        return self._given

    def _open(self, given: object) -> None:
        if self._used:
            raise RuntimeError("a Barrier guards one call. Make a new one for each try.")
        self._used = True
        self._db = db = work_of(given, "async with", commit=self._commit)
        try:
            db.join()
            self._connection = db.connection
            self._outer = db.savepoint()
            try:
                self._decide()
                self._inner = db.savepoint()
            except BaseException:
                self._outer.rollback()
                raise
        except BaseException:
            if self._commit:
                db.rollback()
            raise
        self._watch = ExitStack()
        self._watch.enter_context(db.no_commit(self._inner))
        self._inside = True

    def _decide(self) -> None:
        # Always its own key and then its do's, so that two calls can't deadlock.
        known = rows.take(self._connection, self._key)
        if known.state != CallState.OPEN:
            self._replay(known)
        elif self._attempt and self._attempt <= (known.fence or 0):
            raise Unavailable(
                f"attempt {self._attempt} came after a probe had found no trace of it"
            )
        elif self._do_key is None:
            self._due = True
        else:
            self._do = do = rows.take(self._connection, self._do_key)
            if do.do_key is not None:
                raise Conflict(f"the do_key {self._do_key!r} is the key of an undo or remedy.")
            self._due = do.state == CallState.LANDED and do.undone_by is None

    def _replay(self, known: BarrierRecord) -> None:
        same = (known.args_digest, known.do_key) == (self._digest, self._do_key)
        if not same and (known.state != CallState.BARRED or self._do_key):
            raise Conflict(f"the key {self._key!r} first came with other arguments.")
        if known.undone_by is not None:
            raise Rejected("the call came after its undo")
        self._replayed = True
        outcome = json.loads(known.outcome or "null")
        if known.state == CallState.REJECTED:
            raise Rejected(outcome)
        self._output = outcome

    def _close(self, error: BaseException | None) -> None:
        self._inside = False
        self._watch.close()
        db = self._db
        if db.has_ended():
            db.rollback()
            if error is None or isinstance(error, Rejected):
                raise RuntimeError(ENDED_EARLY) from error
            return
        if error is not None and not isinstance(error, Rejected):
            self._abandon()
            return
        try:
            self._record(error)
        except BaseException:
            self._abandon()
            raise
        if self._commit:
            try:
                db.commit()
            except BaseException:
                db.rollback()
                raise
        elif error:
            db.warn_if_rolled_back()
        self._landed = error is None

    def _record(self, rejection: Rejected | None) -> None:
        # Even a first call fails, so the mistake shows long before a repeat does.
        if not self._asked or (rejection and not self._due):
            raise RuntimeError(
                "the barrier's block also runs for a repeat, so its work and its rejections belong "
                "under `if call.due:`. Its writes were rolled back."
            ) from rejection
        if self._replayed:
            self._inner.rollback()
            self._outer.rollback()
            return
        if self._due and not rejection:
            self._db.flush()  # The output may be a new row, which gets its id now.
            outcome = _encode_output(self._output)
            self._output = json.loads(outcome)
            self._inner.commit()
        else:
            outcome = json.dumps(str(rejection) if rejection else None)
            self._inner.rollback()
        state = CallState.REJECTED if rejection else CallState.LANDED
        self._write(
            self._key, state, args_digest=self._digest, do_key=self._do_key, outcome=outcome
        )
        if self._do and self._do_key and not rejection:
            if self._do.state == CallState.OPEN:
                self._write(self._do_key, CallState.BARRED, undone_by=self._key)
            elif self._due:
                self._write(self._do_key, CallState.LANDED, undone_by=self._key)
        self._outer.commit()

    def _write(self, key: str, state: CallState, **columns: str | None) -> None:
        rows.write(self._connection, key, state=state.value, **columns)

    def _abandon(self) -> None:
        """Leave no trace, even if the service catches the error and commits."""
        if self._commit:
            self._db.rollback()
        else:
            self._db.rollback_to(self._outer)


def probe(db: SyncDb, key: str, *, attempt: int | str | None = None) -> Landed[Any] | NotLanded:
    """Return `Landed(output)` if the call with this key took effect, or else `NotLanded()`.

    It waits for a call that has not yet committed, and then commits `db`.

    Args:
        db: A session or connection, as for `Barrier`. With an async one, write
            `await db.run_sync(probe, key)`.
        key: The idempotency key of the call to look for.
        attempt: The probe's `ctx.attempt`. After a `NotLanded`, the barrier refuses that attempt
            and earlier ones if they arrive late. The engine's next attempt is still accepted.
    """
    _checked_key(key, "key")
    last = _checked_attempt(attempt)
    work = work_of(db, "await db.run_sync(probe, key)", commit=True)
    work.join()
    # Never left to the caller: late attempts must be shut out before the answer is sent.
    with committing(work):
        trial = work.savepoint()
        # A plain read would miss an uncommitted call.
        known = rows.take(work.connection, key)
        if known.state == CallState.OPEN and last and last > (known.fence or 0):
            rows.write(work.connection, key, state=CallState.FENCED.value, fence=last)
            trial.commit()
        else:
            trial.rollback()
    if known.state == CallState.LANDED:
        return Landed(json.loads(known.outcome or "null"))
    return NotLanded()


def prune(
    db: SyncDb,
    older_than: Duration,
    *,
    standing: bool = False,
    limit: int = 10_000,
) -> int:
    """Delete old keys, and return how many. The caller commits.

    Args:
        db: A session or connection, as for `Barrier`.
        older_than: The age, in seconds or as a timedelta. Make it longer than the steps' `key_ttl`.
        standing: Also delete the keys of calls that are still in effect. An undo of such a call
            would then succeed and do nothing.
        limit: The most keys to delete in this call.
    """
    try:
        age = timedelta(milliseconds=to_milliseconds(older_than, "older_than"))
    except InvalidPlan as error:
        raise InvalidInput(str(error)) from None
    if isinstance(limit, bool) or not isinstance(limit, int) or not 0 < limit <= 10**9:
        raise InvalidInput(f"limit takes a count from 1 to 1,000,000,000, not {limit!r}.")
    with joined(db, "await db.run_sync(prune, older_than)") as work:
        return rows.delete(work.connection, datetime.now(UTC) - age, standing, limit)


def migrate(db: str | sa.URL | sa.Engine | SyncDb) -> None:
    """Create or upgrade the barrier's table, `sagas_barrier`. It is safe to call at every start.

    Args:
        db: A database URL, an engine, a session or a connection. With either of the last two, the
            caller commits.
    """
    if isinstance(db, str | sa.URL):
        from sagas.sql.database import Database

        with closing(Database(db, "barrier")) as database:
            database.migrate()
    elif isinstance(db, sa.Engine):
        with db.begin() as connection:
            migrate(connection)
    else:
        with joined(db, "await db.run_sync(migrate)") as work:
            work.upgrade()


def _checked_key(key: object, name: str) -> str:
    if not (isinstance(key, str) and 0 < len(key) <= MAX_KEY_LENGTH and key.isprintable()):
        raise InvalidInput(
            f"the barrier's {name} takes 1 to {MAX_KEY_LENGTH} printable characters, "
            f"not {key!r:.60}."
        )
    return key


def _checked_attempt(attempt: object) -> int | None:
    """The attempt as a number. It may be given as the text of a header."""
    if attempt is None:
        return None
    if isinstance(attempt, int | str) and _ATTEMPT.fullmatch(str(attempt)):
        return int(attempt)
    raise InvalidInput(f"the barrier's attempt takes a number from 1, not {attempt!r:.60}.")


def _header(headers: Mapping[str, str], name: str) -> str | None:
    found = {value for given, value in headers.items() if given.lower() == name.lower()}
    if len(found) > 1:
        raise InvalidInput(f"the request has more than one {name} header.")
    return found.pop() if found else None


def _args_digest(args: object) -> str:
    try:
        plain = to_jsonable_python(_ordered(_ANY.dump_python(args)), bytes_mode="base64")
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"the barrier's args can't be read as JSON: {error}.") from None
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _ordered(value: object) -> object:
    """Sort every set in the value, since a set's order differs from one process to the next."""
    if isinstance(value, set | frozenset):
        return sorted(map(_args_digest, value))
    if isinstance(value, dict):
        return {name: _ordered(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_ordered(item) for item in value]
    return value


def _holds_secret(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_holds_secret, value))
    return hasattr(value, "get_secret_value")


def _encode_output(output: object) -> str:
    try:
        plain = to_jsonable_python(output, by_alias=True)
        if _holds_secret(_ANY.dump_python(output)):
            raise ValueError("it holds a secret, which would be stored as asterisks")
        text = json.dumps(plain, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
        size = len(text.encode())
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(
            f"the call's output can't be stored as JSON, so its writes were rolled back: {error}."
        ) from None
    if size > MAX_VALUE_BYTES:
        raise InvalidInput(
            "the call's output is over the limit of 1 MiB, so its writes were rolled back. "
            "Store it elsewhere, and give its id."
        )
    return text
