"""The choices that the shop's steps are declared with."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

PAYMENTS = "payments"
FULFILMENT = "fulfilment"

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    threshold: Decimal = Field(default=Decimal(150), ge=0)
    approval_expires: Seconds = 24 * 3600
    verification_expires: Seconds = 3 * 24 * 3600
    timeout: Seconds = 30
    settle: Seconds = 5
    void_failure: Literal["halt", "continue"] = "halt"
    async_steps: bool = False
