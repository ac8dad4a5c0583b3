"""Makes requests on the user's boto3 client, and says what each error proves.

botocore repeats a request whose reply was lost, and raises only the last error. A handler on the
client stops that, for our requests alone. So each error is that of the only try that could land.
"""

import inspect
import threading
from contextvars import ContextVar
from typing import Any

from botocore import exceptions
from botocore.client import BaseClient

from sagas.authoring.definition import Definition
from sagas.contrib.inherited import once_after_fork
from sagas.contrib.options import ProviderOptions, ProviderSteps
from sagas.core.context import Rejected, Unavailable
from sagas.engine.forks import PerProcess

SETTLE = 20
"""AWS documents no bound on a request whose client has gone, so this is four times the usual."""
# Longer than botocore's 60 s, so that the client gives up first and its error tells what happened.
_TIMEOUT = 70

_NEVER_SENT = (
    exceptions.EndpointConnectionError,
    exceptions.ConnectTimeoutError,
    exceptions.NoCredentialsError,
    exceptions.CredentialRetrievalError,
)
# Refusals that pass by themselves, besides throttling. The answer to a HEAD has only its status.
_PASSING = {
    *("400", "408", "429", "ConditionalRequestConflict", "OperationAborted", "SlowDown"),
    *("ExpiredToken", "ExpiredTokenException", "RequestExpired", "RequestTimeTooSkewed"),
    *("RequestLimitExceeded", "RequestTimeout", "RequestTimeoutException"),
}

_ours = ContextVar("sagas_aws_request", default=False)
_registering = PerProcess(threading.Lock)


class AwsSteps(ProviderSteps):
    def __init__(self, service: str, client: object, options: ProviderOptions) -> None:
        super().__init__(options, prefix=service, timeout=_TIMEOUT)
        self._service = service
        self._client = self._provide(client, self._is_client, f'a boto3.client("{service}")')

    def _adopt(self, definition: Definition) -> None:
        definition.approval_is_shared = True

    def _is_client(self, client: object) -> bool:
        return (
            isinstance(client, BaseClient)
            and client.meta.service_model.service_name == self._service
            # One of aiobotocore's.
            and not inspect.iscoroutinefunction(client.close)
        )

    def _api(self, client: Any) -> "Api":
        if not self._is_client(client):
            raise Rejected(
                f'the function given to {type(self).__name__} must return a boto3.client("'
                f'{self._service}"), not this {type(client).__name__}'
            )
        return Api(client)


class AwsRejected(Rejected):
    """AWS has answered that it did nothing."""

    def __init__(self, message: str, status: int, code: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Api:
    def __init__(self, client: Any) -> None:
        self._client = client
        once_after_fork(client, client.close)
        event = f"needs-retry.{client.meta.service_model.service_id.hyphenize()}"
        with _registering.get():
            client.meta.events.register_first(event, _forbid_repeat, unique_id="sagas-one-try")

    def write(self, operation: str, **parameters: Any) -> Any:
        """Make the request that has the step's effect. It must be the attempt's last."""
        token = _ours.set(True)
        try:
            return getattr(self._client, operation)(**parameters)
        except _NEVER_SENT as error:
            raise Unavailable(str(error)) from error
        except exceptions.ParamValidationError as error:
            raise Rejected(str(error)) from error
        except exceptions.ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            code = error.response.get("Error", {}).get("Code") or ""
            # 501 is how a store that is only like S3 says that it lacks a feature.
            if not (300 <= status < 500 or status == 501):
                raise
            if code in _PASSING or "Throttl" in code or status == 429:
                raise Unavailable(str(error)) from error
            raise AwsRejected(str(error), status, code) from error
        finally:
            _ours.reset(token)

    def read(self, operation: str, **parameters: Any) -> Any:
        """Make a request that comes before the effect, so that no error of its leaves a doubt."""
        try:
            return self.write(operation, **parameters)
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            raise Unavailable(str(error)) from error


def _forbid_repeat(
    operation: Any, response: Any = None, caught_exception: Exception | None = None, **_: object
) -> None:
    """The client may still follow a redirect, or repeat a request that was refused.

    This raises, since some versions take `False` for "retry after 0 seconds", without end.
    """
    if not _ours.get():
        return
    if caught_exception is not None:
        raise caught_exception
    # The parsed status, since S3 may report a failed copy in the body of a 200.
    if (parsed := response[1])["ResponseMetadata"]["HTTPStatusCode"] >= 500:
        raise exceptions.ClientError(parsed, operation.name)
