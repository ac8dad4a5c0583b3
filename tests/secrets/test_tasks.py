"""What Celery and the log are given of an error that gets past the engine."""

import traceback

import pytest
from pydantic import SecretStr

from sagas.transport.tasks import _without_text

CARD = "4929173650284617"


def escape(kind, *args):
    card = SecretStr(CARD)
    try:
        try:
            raise ValueError(f"no {card.get_secret_value()[:-2]}")
        except ValueError as first:
            raise kind(*args) from first
    except BaseException as error:
        error.add_note(card.get_secret_value())
        return _without_text(error, "sagas.pay", ())


@pytest.mark.parametrize(
    ("kind", "given", "kept"),
    [(SystemExit, 3, (3,)), (SystemExit, CARD, (1,)), (KeyboardInterrupt, CARD, ())],
)
def test_an_exit_keeps_its_class_and_code_and_none_of_its_text(kind, given, kept):
    error = escape(kind, given)
    assert (type(error), error.args) == (kind, kept)
    assert CARD[:6] not in "".join(traceback.format_exception(error))


def test_any_other_error_is_logged_with_its_secrets_masked(caplog):
    assert str(escape(OSError, "cut")) == "error: OSError"
    assert ["ValueError: no *" in caplog.text, CARD[:6] in caplog.text] == [True, False]
