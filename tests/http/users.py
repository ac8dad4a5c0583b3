"""An application for a real worker."""

import os

from celery import Celery

from sagas import Plan, Sagas


class Users:
    def __init__(self, store, url):
        self.app = Celery("users", broker=store, set_as_current=False)
        shop = Sagas(self.app)
        delete = shop.http(
            "delete_user",
            kind="compensable",
            url=f"{url}/delete_user",
            undo_url=f"{url}/restore_user",
            args={"user_id": str},
            headers=lambda: {"Authorization": f"Bearer {os.environ['USERS_TOKEN']}"},
        )
        notify = shop.http("notify", kind="retriable", url=f"{url}/notify", timeout=3)
        audit = shop.http("audit", kind="readonly", url=f"{url}/audit")

        @shop.saga("offboard")
        def offboard(plan: Plan, user_id: str) -> None:
            plan.do(delete, user_id=user_id)
            plan.do(audit)

        @shop.saga("announce")
        def announce(plan: Plan, _: int) -> None:
            plan.do(notify)

        self.offboard, self.announce = offboard, announce


if "USERS_STORE" in os.environ:
    app = Users(os.environ["USERS_STORE"], os.environ["USERS_URL"]).app
