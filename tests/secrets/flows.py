"""A workflow with a secret in its input, its arguments, an output, a signal and its errors."""

import logging

from pydantic import BaseModel, SecretStr

from sagas import Ctx, Flow, Rejected
from tests.api.processes import eventually

ENDINGS = ("returns", "gives up", "crashes", "changes")


class Renewal(BaseModel):
    card: SecretStr
    ending: str


def renewal(ending):
    return Renewal(card=SecretStr("planted-card"), ending=ending)


def add_workflow(shop, app, note, folder):
    @shop.readonly("vault")
    def vault(ctx: Ctx, secret: SecretStr) -> SecretStr:
        note(f"vault {secret.get_secret_value()}")
        ctx.progress(f"asking for {secret.get_secret_value()}")
        eventually(lambda: shop.get(ctx.run_id).summary().progress == "asking for **********")
        return SecretStr("planted-token")

    @shop.workflow("renew", signals={"code": SecretStr})
    def renew(flow: Flow, r: Renewal) -> SecretStr:
        changed = r.ending == "changes" and (folder / "changed").exists()
        token = flow.do(vault, SecretStr("planted-other") if changed else r.card)
        code = flow.wait_for("code", SecretStr, timeout=600)
        flow.do(vault, code)
        logging.getLogger("till").warning("renewed")
        if r.ending == "returns":
            return token
        quoted = " ".join(each.get_secret_value() for each in (r.card, token, code))
        raise (Rejected if r.ending == "gives up" else ValueError)(f"no luck with {quoted}")

    @app.task(name="renew", shared=False)
    def start_traced(key):
        """Only the worker has OpenTelemetry turned on."""
        renew.start(renewal("returns"), key=key)

    return renew
