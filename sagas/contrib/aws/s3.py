"""Steps that put and delete an S3 object, and whose undos put the earlier one back.

Neither is idempotent: S3 remembers no key, so a repeat could overwrite someone else's later write.
Each has a probe instead, and S3's reads are strongly consistent. The undos look before they
write, so they are safe twice, and safe if their step never happened.
"""

import re
from contextlib import suppress
from typing import Any, Unpack

from botocore.client import BaseClient
from pydantic import BaseModel

from sagas.authoring.options import UndoOptions
from sagas.contrib.aws.clients import SETTLE, AwsSteps
from sagas.contrib.aws.objects import CannotKeep, Earlier, Head, Place, tagging
from sagas.contrib.options import ClientSource, ProviderOptions
from sagas.core.context import Before, Ctx, Landed, NotLanded, Rejected, RetryPolicy, Unknown
from sagas.core.errors import InvalidPlan

# The metadata that a put adds: its idempotency key, and the fingerprint of what it replaced.
_KEY, _REPLACED = "sagas-key", "sagas-replaced"
_NOTHING = "nothing"
_BACKUPS = re.compile(r"s3://([^/]+)/?(.*)")
_UNDO = UndoOptions(idempotent=True, when_unknown=True, retry=RetryPolicy(times=8))


class Stored(BaseModel):
    """The object that `put` wrote."""

    bucket: str
    key: str
    etag: str
    version: str | None
    """Its version id, if the bucket has versioning."""


class Deleted(BaseModel):
    """What `delete` found."""

    fingerprint: str | None
    """A digest that identifies the deleted object, or `None` if there was none."""


class S3Steps(AwsSteps):
    """The steps `put` and `delete`. Both are compensable.

    Args:
        client: A `boto3.client("s3")`, or a function of `ctx` or of nothing that returns one.
        backups: Where to copy an object before it is replaced or deleted in a bucket with no
            versioning, such as "s3://acme-backups/undo/". Without it, the run keeps the object, and
            a call that would lose one over 700 KiB asks for approval.
        **options: `prefix` ("s3"), `queue`, `timeout` (70 s) and `approval`.
    """

    def __init__(
        self,
        client: ClientSource[BaseClient],
        *,
        backups: str | None = None,
        **options: Unpack[ProviderOptions],
    ) -> None:
        super().__init__("s3", client, options)
        self._backups = _BACKUPS.fullmatch(backups) if isinstance(backups, str) else None
        if backups is not None and not self._backups:
            raise InvalidPlan(
                f'backups takes a place such as "s3://acme-backups/undo/", not {backups!r:.80}.'
            )
        shared = self._options()
        shared["settle"] = SETTLE
        s3 = self._client

        @self.compensable(self._name("put"), **shared | {"title": "the upload of {key}"})
        def put(
            ctx: Ctx,
            bucket: str,
            key: str,
            body: str | bytes,
            content_type: str | None = None,
            metadata: dict[str, str] | None = None,
            tags: dict[str, str] | None = None,
            client: Any = s3,
        ) -> Stored:
            """Write an object, in place of any that has its key. Text is written as UTF-8."""
            place = self._place(client, bucket, key)
            now = place.head()
            if now and now.metadata.get(_KEY) == ctx.key:
                return _stored(place, now.etag, now.version)
            self._back_up(ctx, place, now)
            request: dict[str, Any] = {"Body": _bytes(body), **tagging(tags)}
            request |= {"ContentType": content_type} if content_type else {}
            # S3 folds the names' case, and the user's must not hide ours.
            own = {name.lower(): value for name, value in (metadata or {}).items()}
            request["Metadata"] = own | {_KEY: ctx.key, _REPLACED: _fingerprint(now)}
            reply = place.write("put_object", now, **request)
            return _stored(place, reply["ETag"], reply.get("VersionId"))

        @put.before()
        def before_put(
            ctx: Ctx, bucket: str, key: str, body: str | bytes, client: Any = s3
        ) -> Before[Earlier | None]:
            return self._before(ctx, self._place(client, bucket, key), len(_bytes(body)))

        @put.probe()
        def find_put(
            ctx: Ctx, bucket: str, key: str, before: Earlier | None, client: Any = s3
        ) -> Landed[Stored] | NotLanded:
            place = self._place(client, bucket, key)
            now = place.head()
            if now and now.metadata.get(_KEY) == ctx.key:
                return Landed(_stored(place, now.etag, now.version))
            return _not_landed(place, now, before)

        @put.undo(**_UNDO)
        def undo_put(
            ctx: Ctx,
            bucket: str,
            key: str,
            body: str | bytes,
            before: Earlier | None,
            client: Any = s3,
        ) -> None:
            place = self._place(client, bucket, key)
            now = place.head()
            if not (now and now.metadata.get(_KEY) == ctx.do_key):
                return _require_as_before(place, now, before)
            # Someone who edits an object often keeps its metadata.
            if now.size != len(_bytes(body)) or b"".join(place.chunks(now)) != _bytes(body):
                raise _written_since(place)
            _require_known(place, now.metadata.get(_REPLACED), before)
            if before:
                return place.restore(before, now)
            place.write("delete_object", now)
            return None

        @self.compensable(self._name("delete"), **shared | {"title": "the deletion of {key}"})
        def delete(ctx: Ctx, bucket: str, key: str, client: Any = s3) -> Deleted:
            """Delete an object, if there is one. In a bucket with versioning, its versions stay."""
            place = self._place(client, bucket, key)
            if (now := place.head()) is None:
                place.require_bucket()
                return Deleted(fingerprint=None)
            self._back_up(ctx, place, now)
            place.write("delete_object", now)
            return Deleted(fingerprint=now.fingerprint)

        @delete.before()
        def before_delete(
            ctx: Ctx, bucket: str, key: str, client: Any = s3
        ) -> Before[Earlier | None]:
            return self._before(ctx, self._place(client, bucket, key), None)

        @delete.probe()
        def find_delete(
            ctx: Ctx, bucket: str, key: str, before: Earlier | None, client: Any = s3
        ) -> Landed[Deleted] | NotLanded:
            place = self._place(client, bucket, key)
            if (now := place.head()) is None and before:
                return Landed(Deleted(fingerprint=before.head.fingerprint))
            return _not_landed(place, now, before)

        @delete.undo(**_UNDO)
        def undo_delete(
            ctx: Ctx,
            bucket: str,
            key: str,
            before: Earlier | None,
            result: Deleted | None,
            client: Any = s3,
        ) -> None:
            place = self._place(client, bucket, key)
            if result and result.fingerprint is None:
                return
            if result:
                _require_known(place, result.fingerprint, before)
            if (now := place.head()) is None and before:
                place.restore(before, None)
            else:
                _require_as_before(place, now, before)

        self.put, self.delete = put, delete

    def _place(self, client: Any, bucket: str, key: str) -> Place:
        return Place(self._api(client), bucket, key)

    def _backup(self, ctx: Ctx, place: Place) -> Place | None:
        found = self._backups
        return Place(place.api, found[1], found[2] + ctx.key) if found else None

    def _before(self, ctx: Ctx, place: Place, size: int | None) -> Before[Earlier | None]:
        now = place.head()
        lines = [f"- {place}, {now.size:,} bytes, ETag {now.etag}"] if now else []
        diff = "\n".join(lines + ([] if size is None else [f"+ {place}, {size:,} bytes"])) or None
        if now is None:
            return Before(None, diff=diff)
        try:
            return Before(place.earlier(now, self._backup(ctx, place)), diff=diff)
        except CannotKeep as why:
            return Before(Earlier(head=now), diff=diff, no_undo=f"{place} would be lost: {why}")

    def _back_up(self, ctx: Ctx, place: Place, now: Head | None) -> None:
        if now and (backup := self._backup(ctx, place)):
            # The reading has already said that such a call can't be undone.
            with suppress(CannotKeep):
                if place.keeping(now, has_backups=True) == "backup":
                    place.copy_to(backup, now)


def _bytes(body: str | bytes) -> bytes:
    return body.encode() if isinstance(body, str) else body


def _stored(place: Place, etag: str, version: str | None) -> Stored:
    version = None if version == "null" else version
    return Stored(bucket=place.bucket, key=place.key, etag=etag, version=version)


def _fingerprint(head: Head | None) -> str:
    return head.fingerprint if head else _NOTHING


def _not_landed(place: Place, now: Head | None, before: Earlier | None) -> NotLanded:
    if _fingerprint(now) != _fingerprint(before.head if before else None):
        raise Unknown(f"someone else has changed {place}, which hides whether the call landed")
    return NotLanded()


def _require_as_before(place: Place, now: Head | None, before: Earlier | None) -> None:
    if not (place.is_again(now, before) if now and before else not (now or before)):
        raise _written_since(place)


def _require_known(place: Place, replaced: str | None, before: Earlier | None) -> None:
    if replaced != _fingerprint(before.head if before else None):
        raise Rejected(
            f"someone else changed {place} between the step's reading and its call, so the run "
            "does not have what to put back"
        )


def _written_since(place: Place) -> Rejected:
    return Rejected(f"someone else has changed {place} since, so it is left as it is")
