"""moto's S3, SQS and SNS on loopback, with a ledger of the writes that they have accepted."""

import io
import secrets
import threading
from typing import NamedTuple

import boto3
from botocore.config import Config
from moto.moto_server.werkzeug_app import (
    DomainDispatcherApplication,
    MotoRequestHandler,
    create_backend_app,
)
from werkzeug import Request, Response
from werkzeug.serving import make_server

_session = boto3.Session("dummy", "dummy", region_name="us-east-1")


def client_at(url, service, **config):
    """With botocore's default retries and timeouts. Nothing looks for credentials or a proxy."""
    options = Config(proxies={}, defaults_mode="legacy", **config)
    return _session.client(service, endpoint_url=url, config=options)


class Write(NamedTuple):
    action: str
    """Such as "PUT", "DELETE" or "SendMessage"."""
    path: str
    body: bytes


class _Quiet(MotoRequestHandler):
    def log(self, *_):
        pass


class AwsServer:
    """`before` and `after` are called with each request. Either may return the reply to send."""

    def __init__(self):
        self.writes = []
        self.before = self.after = lambda request: None
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._one_at_a_time = threading.RLock()

    def __enter__(self):
        self._server = make_server("127.0.0.1", 0, self._serve, True, request_handler=_Quiet)
        self.url = f"http://127.0.0.1:{self._server.port}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True)
        self._thread.start()
        self.s3, self.sqs, self.sns = (self.client(name) for name in ("s3", "sqs", "sns"))
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._thread.join()

    def client(self, service, **config):
        return client_at(self.url, service, **config)

    def reset(self):
        self.writes.clear()
        self.before = self.after = lambda request: None

    def bucket(self, versioning=None):
        name = f"b-{secrets.token_hex(6)}"
        self.s3.create_bucket(Bucket=name)
        if versioning:
            self.set_versioning(name, versioning)
        return name

    def set_versioning(self, bucket, status):
        self.s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": status})

    def object(self, bucket, key):
        """All that a reader can see of it, or `None`."""
        where = {"Bucket": bucket, "Key": key}
        try:
            found = self.s3.get_object(**where)
        except self.s3.exceptions.NoSuchKey:
            return None
        varying = ("ResponseMetadata", "LastModified", "VersionId", "ETag", "Checksum")
        seen = {name: value for name, value in found.items() if not name.startswith(varying)}
        tags = self.s3.get_object_tagging(**where)["TagSet"]
        grants = self.s3.get_object_acl(**where)["Grants"]
        return seen | {
            "Body": found["Body"].read(),
            "Tags": {tag["Key"]: tag["Value"] for tag in tags},
            "Grants": sorted((g["Permission"], g["Grantee"].get("URI", "owner")) for g in grants),
        }

    def queue(self, fifo=False):
        name, attributes = _named("FifoQueue", fifo)
        return self.sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]

    def topic(self, fifo=False):
        """Its ARN, and the URL of a queue that gets its messages."""
        name, attributes = _named("FifoTopic", fifo)
        arn, url = (
            self.sns.create_topic(Name=name, Attributes=attributes)["TopicArn"],
            self.queue(fifo),
        )
        self.sns.subscribe(
            TopicArn=arn,
            Protocol="sqs",
            Endpoint=self._attribute(url, "QueueArn"),
            Attributes={"RawMessageDelivery": "true"},
        )
        return arn, url

    def waiting(self, url):
        return int(self._attribute(url, "ApproximateNumberOfMessages"))

    def _attribute(self, url, name):
        return self.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[name])["Attributes"][
            name
        ]

    def _serve(self, environ, start):
        request = Request(environ)
        body = request.get_data()
        reply = self.before(request) or self._answer(request, body)
        return reply(environ, start)

    def _answer(self, request, body):
        with self._one_at_a_time:
            reply = self._check_copy(request) or self._ask_moto(request.environ, body)
            action = action_of(request)
            if reply.status_code < 300 and action in ("PUT", "DELETE", "SendMessage", "Publish"):
                self.writes.append(Write(action, request.path, body))
        return self.after(request) or reply

    def _ask_moto(self, environ, body):
        environ = {name: value for name, value in environ.items() if name != "werkzeug.request"}
        return Response.from_app(self._moto, environ | {"wsgi.input": io.BytesIO(body)}, True)

    def _check_copy(self, request):
        """moto ignores the conditions of a copy, which S3 enforces as it does a put's."""
        headers = request.headers
        if "x-amz-copy-source" not in headers:
            return None
        plain = {name: v for name, v in request.environ.items() if not name.startswith("HTTP_IF")}
        now = self._ask_moto(plain | {"REQUEST_METHOD": "HEAD"}, b"")
        etag = now.headers["ETag"] if now.status_code == 200 else None
        if headers.get("If-Match", etag) != etag or ("If-None-Match" in headers and etag):
            return error(412, "PreconditionFailed")
        return None


def action_of(request):
    if b"Action=Publish" in request.get_data()[:20]:
        return "Publish"
    return request.headers.get("X-Amz-Target", request.method).rpartition(".")[2]


def error(status, code):
    """As S3 and SNS write one."""
    return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)


def _named(attribute, fifo):
    name = secrets.token_hex(6)
    return (f"{name}.fifo", {attribute: "true"}) if fifo else (name, {})
