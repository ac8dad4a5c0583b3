"""The providers' actions, in the orders that the scenarios expect them."""

HELD = ["stock.reserve", "payment.authorise"]
PAID = [*HELD, "payment.capture"]
FULFILLED = [*PAID, "shipment.create", "email.confirm"]
UNWOUND = [*HELD, "payment.void", "stock.release"]

SESSION = ["cart.add", "stock.reserve", "cart.add", "payment.charge", "email.confirm"]
BACK = ["email.correct", "payment.refund", "cart.remove", "stock.release", "cart.remove"]
