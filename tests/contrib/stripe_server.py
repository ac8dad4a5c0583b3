"""A stand-in for Stripe on loopback, which keeps its documented rules for idempotency keys.

    with StripeServer() as server:
        payments = StripeSteps(server.client())    # or client_at(server.url), in another process
        ...
        assert server.ledger == ["charge 900"]

The payment method chooses what happens: pm_card_visa pays, pm_card_chargeDeclined is declined,
pm_card_threeDSecure2Required needs the customer, and pm_bank stays `processing` until `settle`.
"""

import itertools
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import stripe
import stripe.params

API_KEY = "sk_test_dummy"
CARD, DECLINED = "pm_card_visa", "pm_card_chargeDeclined"
SECURE, BANK = "pm_card_threeDSecure2Required", "pm_bank"
DAY = 86_400

# Or else the client writes an id of this machine into the home folder.
stripe.enable_telemetry = False


def client_at(url, key=API_KEY, timeout=None):
    """With the retries that Stripe's documentation recommends."""
    addresses = dict.fromkeys(("api", "connect", "files", "meter_events"), url)
    http = timeout and stripe.RequestsClient(timeout=timeout)
    return stripe.StripeClient(
        key, base_addresses=addresses, max_network_retries=2, http_client=http
    )


class Refusal(Exception):
    def __init__(self, status, code=None, kind="invalid_request_error", **more):
        error = {"type": kind, "code": code, "message": f"Stripe says {code or status}.", **more}
        self.reply = status, json.dumps({"error": error})


class Account:
    """Stripe's objects. `ledger` has each effect, in order."""

    def __init__(self):
        self.objects, self.ledger, self.refund_status = {}, [], "succeeded"
        self._numbers = itertools.count(1)

    def new(self, prefix, kind, **fields):
        made = {"id": f"{prefix}_{next(self._numbers)}", "object": kind, "metadata": {}, **fields}
        self.objects[made["id"]] = made
        return made

    def all(self, kind, **filters):
        every = (each for each in self.objects.values() if each["object"] == kind)
        return [each for each in every if filters.items() <= each.items() and "deleted" not in each]

    def get(self, id):
        if id not in self.objects:
            raise Refusal(404, "resource_missing")
        return self.objects[id]

    def page(self, kind, limit=10, starting_after=None, **filters):
        found = self.all(kind, **filters)[::-1]
        if starting_after:
            found = found[found.index(self.get(starting_after)) + 1 :]
        return {"object": "list", "data": found[: int(limit)], "has_more": len(found) > int(limit)}

    def create_customer(self, **params):
        self.ledger.append("customer")
        return self.new("cus", "customer", balance=0, **params)

    def delete_customer(self, id):
        if "deleted" in self.get(id):
            raise Refusal(404, "resource_missing")
        self.ledger.append("delete")
        self.objects[id] = {"id": id, "object": "customer", "deleted": True}
        return self.objects[id]

    def create_intent(self, amount, **params):
        if int(amount) < 50:
            raise Refusal(400, "amount_too_small")
        if "customer" in params and "deleted" in self.get(params["customer"]):
            raise Refusal(400, "resource_missing")
        state = {"amount": int(amount), "amount_received": 0, "status": "requires_confirmation"}
        return self.new("pi", "payment_intent", client_secret="pi_secret", **state, **params)

    def _intent(self, id, *statuses):
        if self.get(id)["status"] not in statuses:
            raise Refusal(400, "payment_intent_unexpected_state")
        return self.get(id)

    def confirm(self, id, off_session=None):
        intent = self._intent(id, "requires_confirmation")
        method = intent["payment_method"]
        if method == DECLINED or (method == SECURE and off_session):
            intent["status"] = "requires_payment_method"
            code = "card_declined" if method == DECLINED else "authentication_required"
            raise Refusal(402, code, "card_error", decline_code="generic_decline")
        if method in (SECURE, BANK):
            intent["status"] = "requires_action" if method == SECURE else "processing"
        else:
            self.settle(id)
        return intent

    def settle(self, id, works=True):
        """End a payment that is processing, or a refund that is pending."""
        found = self.get(id)
        if found["object"] == "refund":
            found["status"] = "succeeded" if works else "failed"
            found["failure_reason"] = None if works else "expired_or_canceled_card"
            self.ledger += [f"refund {found['amount']}"] * works
        elif not works:
            error = {"message": "The account is closed."}
            found.update(status="requires_payment_method", last_payment_error=error)
        elif found["capture_method"] == "manual":
            found["status"] = "requires_capture"
            self.ledger.append(f"hold {found['amount']}")
        else:
            found.update(status="succeeded", amount_received=found["amount"])
            self.ledger.append(f"charge {found['amount']}")

    def capture(self, id, amount_to_capture=None, metadata=()):
        intent = self._intent(id, "requires_capture")
        amount = int(amount_to_capture or intent["amount"])
        if amount > intent["amount"]:
            raise Refusal(400, "amount_too_large")
        intent.update(status="succeeded", amount_received=amount)
        intent["metadata"].update(metadata)
        self.ledger.append(f"capture {amount}")
        return intent

    def cancel(self, id):
        unpaid = ("requires_payment_method", "requires_confirmation", "requires_action")
        intent = self._intent(id, "requires_capture", *unpaid)
        self.ledger += ["release"] * (intent["status"] == "requires_capture")
        intent["status"] = "canceled"
        return intent

    def create_refund(self, payment_intent, amount=None, **params):
        intent = self._intent(payment_intent, "succeeded")
        earlier = self.all("refund", payment_intent=payment_intent)
        taken = sum(each["amount"] for each in earlier if each["status"] != "failed")
        left = intent["amount_received"] - taken
        if not left or int(amount or left) > left:
            raise Refusal(400, "amount_too_large" if left else "charge_already_refunded")
        params |= {"amount": int(amount or left), "currency": intent["currency"]}
        made = self.new("re", "refund", payment_intent=payment_intent, status="pending", **params)
        if self.refund_status != "pending":
            self.settle(made["id"], self.refund_status == "succeeded")
        return made


# Each has the client's own type for its parameters, which is made from Stripe's specification.
ROUTES = {
    "POST /v1/customers": ("CustomerCreate", Account.create_customer),
    "GET /v1/customers/ID": ("CustomerRetrieve", Account.get),
    "DELETE /v1/customers/ID": ("CustomerDelete", Account.delete_customer),
    "GET /v1/customers/ID/payment_methods": (
        "CustomerPaymentMethodList",
        lambda account, id: account.page("payment_method", customer=id),
    ),
    "GET /v1/subscriptions": ("SubscriptionList", lambda a, **p: a.page("subscription", **p)),
    "POST /v1/payment_intents": ("PaymentIntentCreate", Account.create_intent),
    "GET /v1/payment_intents": ("PaymentIntentList", lambda a, **p: a.page("payment_intent", **p)),
    "GET /v1/payment_intents/ID": ("PaymentIntentRetrieve", Account.get),
    "POST /v1/payment_intents/ID/confirm": ("PaymentIntentConfirm", Account.confirm),
    "POST /v1/payment_intents/ID/capture": ("PaymentIntentCapture", Account.capture),
    "POST /v1/payment_intents/ID/cancel": ("PaymentIntentCancel", Account.cancel),
    "POST /v1/refunds": ("RefundCreate", Account.create_refund),
    "GET /v1/refunds": ("RefundList", lambda a, **p: a.page("refund", **p)),
}


class StripeServer(Account):
    """`requests` has the method and path of each request, and `now` is the keys' clock."""

    def __init__(self):
        self._lock = threading.Lock()
        self.reset()

    def reset(self):
        super().__init__()
        self.requests, self.now, self._keys, self._faults = [], 0, {}, []
        self.peers = []

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.stripe, self.url = self, f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def client(self):
        return client_at(self.url)

    def fault(self, request, fault, times=1):
        """Do this to the next requests that match the pattern, such as "POST .*/confirm".

        A fault is a status, which is given before the key is looked at; "500 before" or "500 after"
        the effect, which is stored; "drop", for a lost reply; or a function, which is called after
        the effect, while the key is still in use.
        """
        self._faults += [(request, fault)] * times

    def answer(self, method, path, params, headers):
        """The status, the body and whether it is a replay. None drops the connection."""
        line, key = f"{method} {path}", headers["Idempotency-Key"] if method == "POST" else None
        with self._lock:
            self.requests.append(line)
            due = next((each for each in self._faults if re.fullmatch(each[0], line)), None)
            fault = due and self._faults.pop(self._faults.index(due))[1]
            try:
                call = self._admit(line, params, headers, fault)
                if stored := self._stored(key, (line, params)):
                    return None if fault == "drop" else (*stored, True)
            except Refusal as refusal:
                return *refusal.reply, False
            entry = {"at": self.now, "request": (line, json.loads(json.dumps(params)))}
            if key:
                self._keys[key] = entry
            try:
                reply = None if fault == "500 before" else (200, json.dumps(call()))
            except Refusal as refusal:
                reply = refusal.reply
        if fault in ("500 before", "500 after"):
            reply = Refusal(500, kind="api_error").reply
        if callable(fault):
            fault()
        entry["reply"] = reply
        return None if fault == "drop" else (*reply, False)

    def _admit(self, line, params, headers, fault):
        """What comes before the idempotency layer. No result of it is stored."""
        if headers["Authorization"] != f"Bearer {API_KEY}":
            raise Refusal(401)
        if isinstance(fault, int):
            raise Refusal(fault, kind="api_error" if fault >= 500 else "invalid_request_error")
        ids = re.findall(r"/((?:cus|pi)_\w+)", line)
        if (route := line.replace(ids[0], "ID") if ids else line) not in ROUTES:
            raise Refusal(404)
        name, function = ROUTES[route]
        if params.keys() - getattr(stripe.params, f"{name}Params").__annotations__.keys():
            raise Refusal(400, "parameter_unknown")
        if any(len(each) > 500 for each in params.get("metadata", {}).values()):
            raise Refusal(400, "parameter_invalid")
        return lambda: function(self, *ids, **params)

    def _stored(self, key, request):
        entry = self._keys.get(key)
        if entry is None or self.now - entry["at"] >= DAY:
            return None
        if entry["request"] != request:
            raise Refusal(400, kind="idempotency_error")
        if "reply" not in entry:
            raise Refusal(409, "idempotency_key_in_use")
        return entry["reply"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        url, params = urlsplit(self.path), {}
        form = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        for name, value in parse_qsl(form or url.query):
            outer, _, inner = name.removesuffix("]").partition("[")
            params[outer] = params.get(outer, {}) | {inner: value} if inner else value
        self.server.stripe.peers.append(self.client_address)
        answer = self.server.stripe.answer(self.command, url.path, params, self.headers)
        if answer is None:
            self.close_connection = True
            return
        status, body, replayed = answer
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if replayed:
            self.send_header("Idempotent-Replayed", "true")
        self.end_headers()
        self.wfile.write(body.encode())

    do_POST = do_DELETE = do_GET

    def handle(self):
        # A worker may be killed while it waits for its reply.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
