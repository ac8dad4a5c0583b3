"""Steps that send a message to an SQS queue or an SNS topic.

Neither has a probe. SNS keeps nothing to look at, and a consumer may have emptied the queue.
"""

from collections.abc import Mapping
from typing import Any, Unpack

from botocore.client import BaseClient
from pydantic import BaseModel

from sagas.authoring.options import StepOptions
from sagas.contrib.aws.clients import SETTLE, AwsSteps
from sagas.contrib.options import ClientSource, ProviderOptions
from sagas.core.context import Ctx, Rejected, RetryPolicy

_KEY_ATTRIBUTE = "sagas-key"
# SQS takes ten. SNS accepts more, and then drops the message for a raw subscription to SQS.
_MOST_ATTRIBUTES = 9
_DEDUPLICATION_SECONDS = 300


class Sent(BaseModel):
    """A message that AWS has accepted."""

    key: str
    """The step's idempotency key, which the message has as its attribute `sagas-key`."""
    message_id: str | None = None
    """AWS's id. A FIFO message has none here, since a repeat is not promised the first one's."""


class _MessageSteps(AwsSteps):
    def _standard(self) -> StepOptions:
        options = self._options()
        options.update(
            StepOptions(settle=SETTLE, retry=RetryPolicy(times=6), title="the message"),
        )
        return options

    def _fifo(self) -> StepOptions:
        options = self._standard()
        options.update(StepOptions(idempotent=True, key_ttl=_DEDUPLICATION_SECONDS))
        return options

    def _send(
        self,
        ctx: Ctx,
        client: Any,
        operation: str,
        target: str,
        group: str | None,
        attributes: Mapping[str, str] | None,
        **request: Any,
    ) -> Sent:
        # The other kind would be declared falsely: a FIFO queue may drop a message as a duplicate
        # of another, and a standard one never drops a repeat.
        if target.endswith(".fifo") != (group is not None):
            kind, way = ("", "with") if group is None else ("not ", "without")
            raise Rejected(f"{target} is {kind}FIFO, so use the step {way} _fifo in its name")
        given = dict(attributes or {})
        if len(given) > _MOST_ATTRIBUTES or _KEY_ATTRIBUTE in given:
            raise Rejected(
                f"a message takes up to {_MOST_ATTRIBUTES} attributes, and the step adds "
                f"{_KEY_ATTRIBUTE} to those"
            )
        request["MessageAttributes"] = {
            name: {"DataType": "String", "StringValue": value}
            for name, value in (given | {_KEY_ATTRIBUTE: ctx.key}).items()
        }
        if group is not None:
            request |= {"MessageGroupId": group, "MessageDeduplicationId": ctx.key}
        reply = self._api(client).write(operation, **request)
        return Sent(key=ctx.key, message_id=reply["MessageId"] if group is None else None)


class SqsSteps(_MessageSteps):
    """The steps `send` and `send_fifo`. Both are irreversible.

    Args:
        client: A `boto3.client("sqs")`, or a function of `ctx` or of nothing that returns one.
        **options: `prefix` ("sqs"), `queue`, `timeout` (70 s) and `approval`. Without `approval`,
            give each step an approval rule.
    """

    def __init__(
        self, client: ClientSource[BaseClient], **options: Unpack[ProviderOptions]
    ) -> None:
        super().__init__("sqs", client, options)

        @self.irreversible(self._name("send"), **self._standard())
        def send(
            ctx: Ctx,
            url: str,
            body: str,
            attributes: dict[str, str] | None = None,
            delay: int | None = None,
            client: Any = self._client,
        ) -> Sent:
            """Send a message to a standard queue. `delay` is in seconds."""
            more: dict[str, Any] = {"QueueUrl": url, "MessageBody": body}
            more |= {} if delay is None else {"DelaySeconds": delay}
            return self._send(ctx, client, "send_message", url, None, attributes, **more)

        @self.irreversible(self._name("send_fifo"), **self._fifo())
        def send_fifo(
            ctx: Ctx,
            url: str,
            body: str,
            group: str,
            attributes: dict[str, str] | None = None,
            client: Any = self._client,
        ) -> Sent:
            """Send a message to a FIFO queue, in that message group."""
            more = {"QueueUrl": url, "MessageBody": body}
            return self._send(ctx, client, "send_message", url, group, attributes, **more)

        self.send, self.send_fifo = send, send_fifo


class SnsSteps(_MessageSteps):
    """The steps `publish` and `publish_fifo`. Both are irreversible.

    Args:
        client: A `boto3.client("sns")`, or a function of `ctx` or of nothing that returns one.
        **options: `prefix` ("sns"), `queue`, `timeout` (70 s) and `approval`. Without `approval`,
            give each step an approval rule.
    """

    def __init__(
        self, client: ClientSource[BaseClient], **options: Unpack[ProviderOptions]
    ) -> None:
        super().__init__("sns", client, options)

        @self.irreversible(self._name("publish"), **self._standard())
        def publish(
            ctx: Ctx,
            topic: str,
            body: str,
            attributes: dict[str, str] | None = None,
            subject: str | None = None,
            client: Any = self._client,
        ) -> Sent:
            """Publish a message to the standard topic with that ARN."""
            more = {"TopicArn": topic, "Message": body} | ({"Subject": subject} if subject else {})
            return self._send(ctx, client, "publish", topic, None, attributes, **more)

        @self.irreversible(self._name("publish_fifo"), **self._fifo())
        def publish_fifo(
            ctx: Ctx,
            topic: str,
            body: str,
            group: str,
            attributes: dict[str, str] | None = None,
            client: Any = self._client,
        ) -> Sent:
            """Publish a message to the FIFO topic with that ARN, in that message group."""
            more = {"TopicArn": topic, "Message": body}
            return self._send(ctx, client, "publish", topic, group, attributes, **more)

        self.publish, self.publish_fifo = publish, publish_fifo
