"""The app of the workers that are killed. Its clients are made at import, before the fork."""

from celery import Celery

from sagas import Ctx, Plan, Rejected, Sagas
from sagas.contrib.smtp import SmtpSteps
from sagas.contrib.stripe import StripeSteps
from tests.contrib.smtp_server import connect_to
from tests.contrib.stripe_server import CARD, client_at


def make(redis_url, stripe_url, smtp_port):
    app = Celery("till", broker=redis_url, set_as_current=False)
    shop = Sagas(app, dedicated=True, lease=1)
    payments = StripeSteps(client_at(stripe_url), approval="never")
    mail = SmtpSteps(
        lambda: connect_to("127.0.0.1", smtp_port), sender="shop@example.com", approval="never"
    )
    shop.include(payments)
    shop.include(mail)

    @shop.readonly("ship")
    def ship(ctx: Ctx, works: bool) -> None:
        if not works:
            raise Rejected("out of stock")

    @shop.saga("everything")
    def everything(plan: Plan, works: bool) -> None:
        customer = plan.do(payments.create_customer)
        card = {"currency": "usd", "payment_method": CARD, "customer": customer.id}
        plan.do(payments.authorize.named("deposit"), amount=100, **card)
        hold = plan.do(payments.authorize, amount=900, **card)
        plan.do(payments.capture, payment=hold.id)
        paid = plan.do(payments.charge, amount=500, **card)
        plan.do(payments.refund, payment=paid.id, amount=200)
        plan.do(ship, works)

    @shop.saga("welcome")
    def welcome(plan: Plan, to: str) -> None:
        plan.do(mail.send, to=to, subject="Hello", text="Welcome.")

    return app, everything, welcome
