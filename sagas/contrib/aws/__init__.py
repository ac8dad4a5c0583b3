"""Steps for S3, SQS and SNS, made from your own boto3 clients."""

from sagas.contrib.options import needs_extra

with needs_extra("aws"):
    from sagas.contrib.aws.messages import Sent, SnsSteps, SqsSteps
    from sagas.contrib.aws.s3 import Deleted, S3Steps, Stored

__all__ = ["Deleted", "S3Steps", "Sent", "SnsSteps", "SqsSteps", "Stored"]
