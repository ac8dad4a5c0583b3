import json
import subprocess
import sys

import pytest
from werkzeug import Response

from sagas import Ctx, InvalidPlan, Plan, Rejected, Unavailable
from sagas.contrib.aws import Sent, SnsSteps, SqsSteps
from tests.contrib.aws_server import AwsServer, action_of
from tests.contrib.in_memory import Site

NAMES = ["send", "send_fifo", "publish", "publish_fifo"]
each_step = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module")
def server():
    with AwsServer() as running:
        yield running


class Post(Site):
    def __init__(self, aws, name, client=None, **options):
        aws.reset()
        self.aws, self.fifo, to_queue = aws, name.endswith("fifo"), name.startswith("send")
        steps, client = (SqsSteps, client or aws.sqs) if to_queue else (SnsSteps, client or aws.sns)
        self.steps = steps(client, **{"approval": "never"} | options)
        super().__init__(self.steps)
        self.step = getattr(self.steps, name)
        target, self.url = [aws.queue(self.fifo)] * 2 if to_queue else aws.topic(self.fifo)
        self.args = {"url" if to_queue else "topic": target, "body": "hello"}
        self.args |= {"group": "g"} if self.fifo else {}

    def fail_once(self, hook, status, code):
        replies = [_error(status, code, as_json="url" in self.args)]
        sends = ("SendMessage", "Publish")
        setattr(self.aws, hook, lambda r: replies and action_of(r) in sends and replies.pop())


def _error(status, code, as_json):
    xml = f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"
    return Response(json.dumps({"__type": code}) if as_json else xml, status)


@each_step
def test_the_message_has_its_attributes_and_its_key(server, name):
    post = Post(server, name)
    sent = Sent(**post.run(post.step, **post.args, attributes={"kind": "order"}).result)
    [got] = server.sqs.receive_message(QueueUrl=post.url, MessageAttributeNames=["All"])["Messages"]
    attributes = {name: each["StringValue"] for name, each in got["MessageAttributes"].items()}
    assert (got["Body"], attributes) == ("hello", {"kind": "order", "sagas-key": sent.key})
    assert (sent.message_id is None) == post.fifo


def test_a_delay_and_a_subject_are_sent(server):
    post = Post(server, "send")
    post.step(Ctx(), **post.args, delay=60)
    assert json.loads(server.writes[-1].body)["DelaySeconds"] == 60
    post = Post(server, "publish")
    post.step(Ctx(), **post.args, subject="News")
    assert b"Subject=News" in server.writes[-1].body


@each_step
def test_whatever_happens_the_message_is_sent_at_most_once(server, name):
    post, seen, doubts = Post(server, name), 0, 0
    for case in post.harness.explore(post.saga(post.step, **post.args), 0):
        sent, seen = server.waiting(post.url) - seen, server.waiting(post.url)
        doubts += bool(case.report.unknown)
        assert sent in {"completed": [1], "compensated": [0]}.get(case.report.status, [0, 1]), case
    assert bool(doubts) != post.fifo


@pytest.mark.parametrize("mode", ["legacy", "standard", "adaptive"])
@pytest.mark.parametrize("service", ["sqs", "sns"])
def test_the_client_repeats_its_other_callers_requests_but_not_ours(server, service, mode):
    client = server.client(service, retries={"mode": mode})
    post = Post(server, "send" if service == "sqs" else "publish", client)
    post.fail_once("after", 500, "InternalError")
    assert post.run(post.step, **post.args).reason.code == "unknown_outcome"
    assert server.waiting(post.url) == 1
    if mode == "legacy":
        post.fail_once("after", 500, "InternalError")
        if service == "sqs":
            client.send_message(QueueUrl=post.url, MessageBody="theirs")
        else:
            client.publish(TopicArn=post.args["topic"], Message="theirs")
        assert server.waiting(post.url) == 3


def test_a_fifo_message_is_not_repeated_once_aws_may_have_forgotten_it(server):
    post = Post(server, "send_fifo", timeout=290)
    post.harness.crash(post.step)
    assert post.run(post.step, **post.args).reason.code == "unknown_outcome"
    assert [each.action for each in server.writes] == ["SendMessage"]


@pytest.mark.parametrize(
    ("name", "status", "code", "raised"),
    [
        ("send", 400, "RequestThrottled", Unavailable),
        ("send", 400, "KmsThrottled", Unavailable),
        ("send", 400, "QueueDoesNotExist", Rejected),
        ("publish", 429, "Throttled", Unavailable),
        ("publish", 403, "ExpiredToken", Unavailable),
        ("publish", 403, "AuthorizationError", Rejected),
    ],
)
def test_a_refusal_proves_that_nothing_was_sent(server, name, status, code, raised):
    client = server.client("sqs" if name == "send" else "sns", retries={"total_max_attempts": 1})
    post = Post(server, name, client)
    post.fail_once("before", status, code)
    with pytest.raises(raised, match=code):
        post.step(Ctx(), **post.args)
    assert server.waiting(post.url) == 0


@pytest.mark.parametrize(
    ("name", "wrong", "cause"),
    [
        ("send", {"url": "orders.fifo"}, "is FIFO, so use the step with _fifo"),
        ("publish_fifo", {"topic": "news"}, "is not FIFO"),
        ("send", {"attributes": dict.fromkeys("abcdefghij", "x")}, "up to 9 attributes"),
        ("publish", {"attributes": {"sagas-key": "x"}}, "adds sagas-key"),
    ],
)
def test_a_wrong_message_is_rejected(server, name, wrong, cause):
    post = Post(server, name)
    with pytest.raises(Rejected, match=cause):
        post.step(Ctx(), **post.args | wrong)
    assert server.writes == []


def test_a_message_may_come_before_or_after_a_pivot_and_have_a_rule(server):
    post = Post(server, "send")
    pivot = post.shop.pivot("pay", approval="never")(lambda ctx: None)
    post.step.approval()(lambda body: body == "large")

    @post.shop.saga("around")
    def around(plan: Plan, last: str) -> None:
        plan.do(post.step, **post.args)
        plan.do(pivot)
        plan.do(post.step.named("after"), **post.args | {"body": last})

    assert post.harness.run(around, "small").status == "completed"
    assert post.harness.run(around, "large").status == "awaiting_approval"
    assert server.waiting(post.url) == 3


def test_approval_is_never_assumed(server):
    steps = SqsSteps(server.sqs)
    with pytest.raises(InvalidPlan, match="must say when it needs approval"):
        Site(steps).run(steps.send, url="u", body="b")


@pytest.mark.parametrize(("extra", "package"), [("aws", "botocore"), ("django", "django")])
def test_a_missing_client_library_names_the_extra(extra, package):
    code = f"import sys; sys.modules[{package!r}] = None; import sagas.contrib.{extra}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"pip install 'celery-sagas[{extra}]'" in done.stderr
