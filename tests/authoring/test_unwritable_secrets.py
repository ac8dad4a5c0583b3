import pytest
from pydantic import SecretStr

from sagas.authoring.values.codec import Codec
from sagas.core.errors import InvalidInput


def test_a_secret_with_a_lone_surrogate_is_refused_and_not_quoted():
    codec = Codec(SecretStr, "the token")
    with pytest.raises(InvalidInput, match="a secret in it is not UTF-8") as refused:
        codec.to_json(codec.from_python(SecretStr("hunter2\ud800")))
    assert "hunter2" not in repr(refused.value)
