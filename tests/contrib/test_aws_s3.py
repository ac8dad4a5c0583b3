import os
from datetime import UTC, datetime

import pytest

from sagas import Ctx, InvalidPlan, Plan, Unavailable
from sagas.contrib.aws import Deleted, S3Steps, Stored
from tests.contrib.aws_server import AwsServer, error
from tests.contrib.in_memory import Site

KEY = "docs/a b+é?.txt"
LARGE = os.urandom(1_200_000)
DRESSED = {
    "ContentType": "text/csv",
    "CacheControl": "max-age=5",
    "ContentDisposition": "attachment",
    "ContentEncoding": "gzip",
    "ContentLanguage": "fr",
    "Expires": datetime(2040, 1, 2, tzinfo=UTC),
    "Metadata": {"owner": "ada"},
    "Tagging": "team=a%20b&tier=1",
    "StorageClass": "STANDARD_IA",
    "WebsiteRedirectLocation": "/elsewhere",
    "ACL": "public-read",
}


@pytest.fixture(scope="module")
def server():
    with AwsServer() as running:
        yield running


class Files(Site):
    """One key of a new bucket."""

    def __init__(self, aws, kind="plain", **options):
        aws.reset()
        self.aws, self.bucket = aws, aws.bucket("Enabled" if kind == "versioned" else None)
        if kind == "backups":
            options["backups"] = f"s3://{aws.bucket()}/undo/"
        self.steps = S3Steps(aws.s3, **options)
        super().__init__(self.steps)
        self.where = {"bucket": self.bucket, "key": KEY}

    def call(self, name):
        return {"step": getattr(self.steps, name), **self.where} | (
            {"body": "new"} if name == "put" else {}
        )

    def write(self, body=b"old", **more):
        self.aws.s3.put_object(Bucket=self.bucket, Key=KEY, Body=body, **more)
        return self.now()

    def remove(self):
        self.aws.s3.delete_object(Bucket=self.bucket, Key=KEY)

    def now(self):
        return self.aws.object(self.bucket, KEY)

    def writes(self):
        return [each.action for each in self.aws.writes if each.path == f"/{self.bucket}/{KEY}"]

    def just_before(self, method, act, nth=1):
        """Do something as the nth such request to the key arrives."""
        seen = []

        def before(request):
            if request.method == method and not request.query_string:
                seen.append(request)
                if len(seen) == nth:
                    return act() and None
            return None

        self.aws.before = before


both = pytest.mark.parametrize("name", ["put", "delete"])
kinds = pytest.mark.parametrize("kind", ["plain", "versioned", "backups"])


@pytest.mark.parametrize("body", ["é", b"\xff\x00", b""])
def test_put_writes_what_it_is_given(server, body):
    files = Files(server, "versioned")
    extras = {"content_type": "text/x", "metadata": {"Who": "ada"}, "tags": {"a b": "c+d=e"}}
    report = files.run(files.steps.put, **files.where, body=body, **extras)
    found, head = files.now(), server.s3.head_object(Bucket=files.bucket, Key=KEY)
    assert found["Body"] == (body.encode() if isinstance(body, str) else body)
    assert (found["ContentType"], found["Metadata"]["who"]) == ("text/x", "ada")
    assert found["Tags"] == {"a b": "c+d=e"}
    assert Stored(**report.result) == Stored(
        **files.where, etag=head["ETag"], version=head["VersionId"]
    )


@both
@pytest.mark.parametrize(
    ("kind", "body"),
    [("plain", LARGE[: 700 * 1024]), ("versioned", LARGE), ("backups", LARGE)],
    ids=["plain", "versioned", "backups"],
)
def test_the_undo_restores_all_of_the_earlier_object(server, name, kind, body):
    files, during = Files(server, kind), []
    earlier = files.write(body, **DRESSED)
    report = files.undone(meanwhile=lambda: during.append(files.now()), **files.call(name))
    assert report.status == "compensated"
    assert (during[0] and during[0]["Body"]) == (b"new" if name == "put" else None)
    assert files.now() == earlier


@both
@pytest.mark.parametrize("kind", ["plain", "versioned"])
def test_where_there_was_nothing_the_undo_leaves_nothing(server, name, kind):
    files = Files(server, kind)
    assert files.undone(**files.call(name)).status == "compensated"
    assert (files.now(), files.writes()) == (None, ["PUT", "DELETE"] if name == "put" else [])


@pytest.mark.parametrize(("name", "kind"), [("put", "plain"), ("delete", "versioned")])
def test_whatever_happens_there_is_one_effect_or_none(server, name, kind):
    files, start = Files(server, kind), {}
    step, effect = files.call(name), "PUT" if name == "put" else "DELETE"

    def reset():
        start["earlier"] = files.write()
        server.writes.clear()

    endings = set()
    for case in files.harness.explore(files.saga(then_fail=True, **step), 0, reset=reset):
        endings.add(str(case.report.status))
        assert files.writes() in ([], [effect], [effect, "PUT"]), case
        if case.report.status == "compensated":
            assert files.now() == start["earlier"], case
        else:
            assert case.report.reason.code in ("compensation_failed", "step_error"), case
    assert endings == {"compensated", "needs_human"}


@kinds
def test_writes_to_one_key_are_undone_in_turn(server, kind):
    files = Files(server, kind)
    earlier, steps = files.write(**DRESSED), files.steps

    @files.shop.saga("thrice")
    def thrice(plan: Plan, _: int) -> None:
        plan.do(steps.put, **files.where, body="one")
        plan.do(steps.put.named("again"), **files.where, body="one")
        plan.do(steps.delete, **files.where)
        plan.do(files.fail)

    assert files.harness.run(thrice, 0).status == "compensated"
    assert files.now() == earlier


@both
@kinds
def test_the_undo_leaves_what_someone_has_written_since(server, name, kind):
    files = Files(server, kind)
    files.write()
    report = files.undone(meanwhile=lambda: files.write(b"theirs"), **files.call(name))
    assert (report.reason.code, files.now()["Body"]) == ("compensation_failed", b"theirs")
    assert "someone else has changed" in files.told(report)


@pytest.mark.parametrize("change", ["same bytes", "same metadata", "deleted"])
def test_nor_is_it_fooled_by_a_change_that_looks_like_ours(server, change):
    files, left = Files(server), []
    files.write()

    def meanwhile():
        if change == "deleted":
            files.remove()
        elif change == "same bytes":
            files.write(b"new")
        else:
            files.write(b"NEW", Metadata=files.now()["Metadata"])
        left.append(files.now())

    assert files.undone(meanwhile=meanwhile, **files.call("put")).status == "needs_human"
    assert [files.now()] == left


@pytest.mark.parametrize(("name", "nth"), [("put", 2), ("delete", 1)])
@pytest.mark.parametrize("kind", ["plain", "versioned"])
def test_nor_does_it_overwrite_a_write_that_just_beats_its_own(server, name, nth, kind):
    files = Files(server, kind)
    files.write()
    files.just_before("PUT", lambda: files.write(b"theirs"), nth)
    assert files.undone(**files.call(name)).status == "needs_human"
    assert files.now()["Body"] == b"theirs"


@both
def test_a_write_that_just_beats_the_step_is_what_the_undo_restores(server, name):
    files = Files(server)
    files.write()
    files.just_before(name.upper(), lambda: files.write(b"theirs"))
    assert files.undone(**files.call(name)).status == "compensated"
    assert files.now()["Body"] == b"theirs"


@both
def test_a_write_between_the_reading_and_the_step_stops_the_undo(server, name):
    files = Files(server)
    files.write()
    files.just_before("HEAD", lambda: files.write(b"theirs"), nth=2)
    report = files.undone(**files.call(name))
    assert "between the step's reading and its call" in files.told(report).replace("\\", "")
    assert (report.status, files.writes()) == ("needs_human", ["PUT", "PUT", name.upper()])


def test_an_object_that_someone_else_deleted_first_is_not_brought_back(server):
    files = Files(server)
    files.write()
    files.just_before("HEAD", files.remove, nth=2)
    assert (files.undone(**files.call("delete")).status, files.now()) == ("compensated", None)


def test_a_put_in_doubt_is_not_repeated_over_a_later_write(server):
    files = Files(server)

    def after(request):
        if request.get_data() == b"new":
            files.write(b"theirs")
            return error(500, "InternalError")
        return None

    server.after = after
    assert files.run(**files.call("put")).status == "needs_human"
    assert (files.now()["Body"], files.writes()) == (b"theirs", ["PUT", "PUT"])


@kinds
def test_a_repeated_undo_knows_the_object_by_its_bytes_if_its_etag_has_changed(server, kind):
    files = Files(server, kind)
    where = {"Bucket": files.bucket, "Key": KEY}
    upload = where | {
        "UploadId": server.s3.create_multipart_upload(**where, ACL="private")["UploadId"]
    }
    part = {"ETag": server.s3.upload_part(**upload, PartNumber=1, Body=b"old")["ETag"]}
    server.s3.complete_multipart_upload(
        **upload, MultipartUpload={"Parts": [part | {"PartNumber": 1}]}
    )
    # moto's copy keeps the ETag of an upload in parts, so the restored object is written by hand.
    kind = files.now()["ContentType"]
    for body, status in [(b"old", "compensated"), (b"OLD", "needs_human")]:
        report = files.undone(
            meanwhile=lambda body=body: files.write(body, ContentType=kind), **files.call("delete")
        )
        assert (report.status, files.now()["Body"]) == (status, body)


@both
@pytest.mark.parametrize(
    ("kind", "earlier", "why"),
    [
        ("plain", {"body": LARGE}, "over the 700 KiB"),
        ("plain", {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "k"}, "encrypted with KMS"),
        ("backups", {"StorageClass": "GLACIER"}, "archived"),
        ("versioned", {}, "s3:GetObjectTagging"),
    ],
    ids=["large", "kms", "archived", "hidden tags"],
)
def test_a_call_that_could_not_be_undone_waits_for_approval(server, name, kind, earlier, why):
    files = Files(server, kind)
    server.s3.put_object(
        Bucket=files.bucket,
        Key=KEY,
        Body=earlier.get("body", b"old"),
        **{k: v for k, v in earlier.items() if k != "body"},
    )
    if kind == "versioned":
        server.before = lambda r: error(403, "AccessDenied") if "tagging" in r.args else None
    report = files.undone(**files.call(name))
    assert (report.status, files.writes()) == ("awaiting_approval", ["PUT"])
    assert why in files.told(report)
    run = files.harness.get(report.run_id)
    run.approve(report.approvals[0].id)
    assert (run.wait().status, files.writes()) == ("partly_compensated", ["PUT", name.upper()])


def test_a_backup_keeps_the_objects_encryption_and_the_run_has_none_of_its_bytes(server):
    files = Files(server, "backups")
    earlier = files.write(b"sixsix", ServerSideEncryption="aws:kms", SSEKMSKeyId="k")
    report = files.undone(**files.call("put"))
    [copy] = [each.path for each in server.writes if "/undo/" in each.path]
    assert server.object(*copy[1:].split("/", 1))["SSEKMSKeyId"] == "k"
    assert files.now() == earlier
    assert "c2l4c2l4" not in files.told(report)


def test_an_expired_version_is_named(server):
    files = Files(server, "versioned")
    where = {"Bucket": files.bucket, "Key": KEY}
    where["VersionId"] = server.s3.put_object(**where, Body=b"old")["VersionId"]
    report = files.undone(meanwhile=lambda: server.s3.delete_object(**where), **files.call("put"))
    assert f"version {where['VersionId']} of s3://" in files.told(report)
    assert (report.status, files.now()["Body"]) == ("needs_human", b"new")


@both
def test_an_object_from_before_versioning_is_restored(server, name):
    files = Files(server)
    earlier = files.write(LARGE)
    server.set_versioning(files.bucket, "Enabled")
    assert files.undone(**files.call(name)).status == "compensated"
    assert files.now() == earlier


@both
def test_a_403_is_not_taken_for_a_missing_object(server, name):
    files = Files(server)
    server.before = lambda request: error(403, "AccessDenied") if request.method == "HEAD" else None
    report = files.run(**files.call(name))
    assert (report.status, files.writes()) == ("compensated", [])
    assert "s3:ListBucket" in files.told(report)


@both
def test_a_missing_bucket_fails_the_step(server, name):
    files = Files(server)
    report = files.run(**files.call(name) | {"bucket": "no-such-bucket"})
    assert report.status == "compensated"
    assert "NoSuchBucket" in files.told(report)


def test_an_error_in_a_read_leaves_no_doubt_and_a_store_without_tags_is_no_error(server):
    files = Files(server)
    server.before = lambda request: error(500, "InternalError")
    with pytest.raises(Unavailable):
        files.steps.delete(Ctx(), **files.where)
    server.before = lambda request: error(501, "NotImplemented") if request.args else None
    assert files.steps.delete(Ctx(), **files.where) == Deleted(fingerprint=None)
    server.s3.put_object(Bucket=files.bucket, Key=KEY, Body=b"old")
    assert files.undone(**files.call("put")).status == "compensated"


def test_a_copy_that_fails_in_the_body_of_a_200_is_not_taken_for_a_restore(server):
    files = Files(server, "versioned")
    earlier, failures = files.write(), [error(200, "InternalError")]
    server.before = lambda r: "x-amz-copy-source" in r.headers and failures and failures.pop()
    report = files.undone(**files.call("put"))
    assert (report.status, files.now()) == ("compensated", earlier)
    assert "InternalError" in files.told(report)


def test_the_options_reach_each_step(server):
    files = Files(server, prefix="eu", queue="files", timeout=9, approval="always")
    report = files.run(**files.call("put"))
    assert f"+ s3://{files.bucket}/{KEY}, 3 bytes" in report.approvals[0].diff
    declared = files.steps.delete._definition.declaration
    assert (files.steps.delete.name, declared.undo.queue) == ("eu.delete", "files")
    assert declared.undo.timeout == 9000


def test_a_function_may_choose_the_client(server):
    bucket, tenants = server.bucket(), []
    steps = S3Steps(lambda ctx: tenants.append(ctx.meta["tenant"]) or server.s3)
    site = Site(steps)
    saga = site.saga(steps.put, bucket=bucket, key="k", body="b")
    assert site.harness.run(saga, 0, meta={"tenant": "acme"}).status == "completed"
    assert set(tenants) == {"acme"}
    wrong = S3Steps(lambda: server.sqs)
    site = Site(wrong)
    assert "must return a boto3" in site.told(site.run(wrong.delete, bucket=bucket, key="k"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"client": "sqs"}, r'takes a boto3.client\("s3"\).*not this SQS'),
        ({"backups": "undo/"}, "backups takes a place"),
        ({"prefix": ""}, "prefix of S3Steps"),
        ({"timeout": "soon"}, "timeout takes seconds"),
        ({"approval": True}, "approval takes"),
        ({"prefx": "a"}, "Did you mean prefix"),
    ],
)
def test_a_wrong_argument_is_named(server, options, cause):
    with pytest.raises(InvalidPlan, match=cause):
        S3Steps(**options | {"client": getattr(server, options.get("client", "s3"))})
