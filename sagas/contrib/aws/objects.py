"""One S3 key: what it holds, and how to keep an object so that it can be put back."""

import base64
import hashlib
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, urlencode

from botocore.exceptions import BotoCoreError
from pydantic import BaseModel

from sagas.contrib.aws.clients import Api, AwsRejected
from sagas.core.context import Rejected, Unavailable

Keeping = Literal["version", "backup", "run"]

# As base64, and with its headers, this fits in the 1 MiB that a run can store.
_MOST_IN_A_RUN = 700 * 1024
_MOST_IN_A_COPY = 5 * 1024**3
_HEADERS = (
    *("CacheControl", "ContentDisposition", "ContentEncoding", "ContentLanguage", "ContentType"),
    "Expires",
)
_ENCRYPTION = ("ServerSideEncryption", "SSEKMSKeyId", "BucketKeyEnabled")
# A copy drops these, unless it is told them again.
_SETTINGS = (*_ENCRYPTION, "StorageClass", "WebsiteRedirectLocation")
_GRANTS = {
    "FULL_CONTROL": "GrantFullControl",
    "READ": "GrantRead",
    "READ_ACP": "GrantReadACP",
    "WRITE_ACP": "GrantWriteACP",
}


class Head(BaseModel):
    """An object, less its bytes."""

    etag: str
    size: int
    version: str
    """It is "null" if the object was written while versioning was off."""
    headers: dict[str, str]
    metadata: dict[str, str]
    settings: dict[str, str | bool]
    archived: bool

    @property
    def fingerprint(self) -> str:
        """An ETag alone misses a write of the same bytes with other metadata."""
        text = json.dumps([self.etag, self.headers, self.metadata], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


class Earlier(BaseModel):
    """The object that a step replaces or deletes, with all that puts it back."""

    head: Head
    kept: Keeping | None = None
    """Where its bytes will be. `None` if they will be lost."""
    backup: tuple[str, str] | None = None
    base64: str = ""
    tags: dict[str, str] = {}
    grants: dict[str, str] = {}


class CannotKeep(Exception):
    """Says why an object could not be put back."""


class Place(NamedTuple):
    api: Api
    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def _read(self, operation: str, version: str | None = None, **more: Any) -> Any:
        more |= {"VersionId": version} if version else {}
        return self.api.read(operation, Bucket=self.bucket, Key=self.key, **more)

    def write(self, operation: str, over: Head | None, **more: Any) -> Any:
        """Write only if the key still holds `over`, so that a late request changes nothing."""
        more |= {"IfMatch": over.etag} if over else {"IfNoneMatch": "*"}
        with self._racing():
            return self.api.write(operation, Bucket=self.bucket, Key=self.key, **more)

    @contextmanager
    def _racing(self) -> Iterator[None]:
        try:
            yield
        except AwsRejected as error:
            if error.status == 412 or error.code == "NoSuchKey":
                raise Unavailable(f"{self} was changed just before the request") from error
            raise

    def head(self, version: str | None = None) -> Head | None:
        try:
            found = self._read("head_object", version)
        except AwsRejected as error:
            if error.status == 404:
                return None
            if error.status == 403:
                raise Rejected(
                    f"S3 won't say whether {self} exists (403). Check the credentials. They need "
                    "s3:GetObject, and s3:ListBucket to tell a missing object from a hidden one"
                ) from error
            raise
        return Head(
            etag=found["ETag"],
            size=found["ContentLength"],
            version=found.get("VersionId") or "null",
            headers={name: str(found[name]) for name in _HEADERS if found.get(name)},
            metadata=found.get("Metadata", {}),
            settings={name: found[name] for name in _SETTINGS if found.get(name)},
            archived="ArchiveStatus" in found
            or found.get("StorageClass") in ("GLACIER", "DEEP_ARCHIVE"),
        )

    def require_bucket(self) -> None:
        """The 404 of a HEAD does not say whether it is the key or the bucket that is missing."""
        try:
            self._read("get_object", Range="bytes=0-0")["Body"].close()
        except AwsRejected as error:
            if error.code == "NoSuchBucket":
                raise

    def chunks(self, head: Head, version: str | None = None) -> Iterator[bytes]:
        with self._racing():
            body = self._read("get_object", version, IfMatch=head.etag)["Body"]
        try:
            with closing(body):
                yield from body.iter_chunks(1024 * 1024)
        except BotoCoreError as error:
            raise Unavailable(str(error)) from error

    def keeping(self, head: Head, *, has_backups: bool) -> Keeping:
        """Raises `CannotKeep`."""
        if head.archived:
            raise CannotKeep("it is archived, so it can't be copied")
        if head.size > _MOST_IN_A_COPY:
            raise CannotKeep("it is over the 5 GiB that S3 copies in one request")
        if self._outlives_a_write(head):
            return "version"
        if has_backups:
            return "backup"
        way_out = "Turn on the bucket's versioning, or give S3Steps backups="
        if head.size > _MOST_IN_A_RUN:
            raise CannotKeep(f"it is over the 700 KiB that a run can keep. {way_out}")
        if "kms" in str(head.settings.get("ServerSideEncryption")):
            raise CannotKeep(f"it is encrypted with KMS, and a run would not be. {way_out}")
        return "run"

    def _outlives_a_write(self, head: Head) -> bool:
        if head.version != "null":
            return True
        try:
            found = self.api.read("get_bucket_versioning", Bucket=self.bucket)
        except AwsRejected:
            return False
        return bool(found.get("Status") == "Enabled")

    def earlier(self, head: Head, backup: "Place | None") -> Earlier:
        """Read what `restore` will need. Raises `CannotKeep`."""
        kept = self.keeping(head, has_backups=backup is not None)
        tags = self._optional("get_object_tagging", "s3:GetObjectTagging").get("TagSet", [])
        found = Earlier(head=head, kept=kept, tags={tag["Key"]: tag["Value"] for tag in tags})
        found.grants = _grants(self._optional("get_object_acl", "s3:GetObjectAcl"))
        if kept == "run":
            found.base64 = base64.b64encode(b"".join(self.chunks(head))).decode()
        elif backup and kept == "backup":
            found.backup = (backup.bucket, backup.key)
        return found

    def _optional(self, operation: str, permission: str) -> Any:
        """Read what some kinds of bucket don't have."""
        try:
            with self._racing():
                return self._read(operation)
        except AwsRejected as error:
            if error.status in (405, 501):
                return {}
            if error.status == 403:
                raise CannotKeep(f"reading all of it needs {permission}") from error
            raise

    def copy_to(self, backup: "Place", head: Head) -> None:
        encryption = {name: head.settings[name] for name in _ENCRYPTION if name in head.settings}
        with self._racing():
            self.api.read(
                "copy_object",
                Bucket=backup.bucket,
                Key=backup.key,
                CopySource={"Bucket": self.bucket, "Key": self.key},
                CopySourceIfMatch=head.etag,
                **encryption,
            )

    def restore(self, earlier: Earlier, over: Head | None) -> None:
        """Write it anew. Deleting a version would be refused by Object Lock, and not replicated."""
        head = earlier.head
        request: dict[str, Any] = {**head.headers, **head.settings, **earlier.grants}
        request |= {"Metadata": head.metadata} | tagging(earlier.tags)
        if earlier.kept == "run":
            self.write("put_object", over, Body=base64.b64decode(earlier.base64), **request)
            return
        source, version, _ = self._kept_at(earlier)
        named = {"Bucket": source.bucket, "Key": source.key}
        request["CopySource"] = named | ({"VersionId": version} if version else {})
        request |= {"MetadataDirective": "REPLACE", "TaggingDirective": "REPLACE"}
        self.write("copy_object", over, **request)

    def _kept_at(self, earlier: Earlier) -> "tuple[Place, str | None, Head]":
        source = Place(self.api, *earlier.backup) if earlier.backup else self
        version = None if earlier.backup else earlier.head.version
        if (found := source.head(version)) is None:
            what = f"version {version} of {source}" if version else f"the backup {source}"
            raise Rejected(f"{what} is gone, so the earlier object can't be put back")
        return source, version, found

    def is_again(self, now: Head, earlier: Earlier) -> bool:
        """Whether the key holds the earlier object, or what `restore` makes of it."""
        was = earlier.head
        if (now.size, now.headers, now.metadata) != (was.size, was.headers, was.metadata):
            return False
        if now.etag == was.etag:
            return True
        # The same bytes get another ETag under KMS, or if they were first uploaded in parts.
        if earlier.kept == "run":
            return b"".join(self.chunks(now)) == base64.b64decode(earlier.base64)
        source, version, kept = self._kept_at(earlier)
        return _digest(self.chunks(now)) == _digest(source.chunks(kept, version))


def tagging(tags: dict[str, str] | None) -> dict[str, str]:
    return {"Tagging": urlencode(tags, quote_via=quote)} if tags else {}


def _digest(chunks: Iterator[bytes]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


def _grants(acl: dict[str, Any]) -> dict[str, str]:
    """An ACL as parameters of a write. The default gives none, since most buckets refuse any."""
    owner, given = acl.get("Owner", {}).get("ID"), acl.get("Grants", [])
    if all(grant["Grantee"].get("ID", "") == owner for grant in given):
        return {}
    found: dict[str, list[str]] = {}
    for grant in given:
        who = grant["Grantee"]
        if parameter := _GRANTS.get(grant["Permission"]):
            name = f'uri="{who["URI"]}"' if "URI" in who else f'id="{who["ID"]}"'
            found.setdefault(parameter, []).append(name)
    return {parameter: ", ".join(names) for parameter, names in found.items()}
