"""The shop's settings, each read from the variable SHOP_<NAME>."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, ValidationError

from saga_catalogue.policy import Policy, Seconds

PREFIX = "SHOP_"


class Settings(Policy):
    store: str = Field(default="redis://127.0.0.1:6379/0", min_length=1)
    broker: str | None = None
    archive: str | None = Field(default=None, min_length=1)
    providers: str = Field(default="http://127.0.0.1:8471", pattern=r"^https?://.")
    lease: Seconds = 10
    handoff: bool = False
    spawn: bool = False
    durability: Literal["verify", "trust", "lossy"] | None = None

    @classmethod
    def from_env(cls, env: Mapping[str, str]) -> Self:
        given = {name: env[var] for name in cls.model_fields if (var := _variable(name)) in env}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problems = (f"{_variable(each['loc'][0])}: {each['msg']}" for each in error.errors())
            raise ValueError("; ".join(problems)) from None

    def to_env(self) -> dict[str, str]:
        given = self.model_dump(exclude_none=True)
        return {_variable(name): str(value) for name, value in given.items()}


def _variable(name: object) -> str:
    return f"{PREFIX}{name}".upper()
