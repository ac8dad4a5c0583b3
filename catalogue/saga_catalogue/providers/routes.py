"""The providers' HTTP routes."""

from typing import Any

from pydantic import TypeAdapter, ValidationError
from tornado.web import Application, HTTPError, RequestHandler

from saga_catalogue.providers.actions import ACTIONS
from saga_catalogue.providers.ledger import Reply
from saga_catalogue.providers.service import LOOKUP, IdempotencyKeys, Service
from saga_catalogue.providers.wire import Count, Fault
from sagas import InvalidInput

_STOCK = TypeAdapter(dict[str, Count])


class _Route(RequestHandler):
    def initialize(self, service: Service) -> None:
        self.service = service

    def query(self, name: str) -> str | None:
        # Tornado's own accessors trim spaces and replace control characters.
        values = self.request.query_arguments.get(name)
        return self.decode_argument(values[-1], name) if values else None

    def caller(self) -> str:
        return self.request.headers.get("User-Agent", "")

    def known(self, action: str) -> str:
        if action not in ACTIONS:
            raise HTTPError(404, "no action %r; there are %s", action, ", ".join(ACTIONS))
        return action

    def answer(self, reply: Reply | None) -> None:
        if reply is None:
            self.detach().close()
        else:
            self.set_status(reply.status)
            self.write(reply.body)

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs["exc_info"][1]
        if isinstance(error, ValidationError):
            self.set_status(400)
            text = "; ".join(
                f"{'.'.join(map(str, each['loc'])) or 'body'}: {each['msg']}"
                for each in error.errors()
            )
        else:
            if isinstance(error, InvalidInput):
                self.set_status(400)
            text = str(error)
        self.finish({"error": text})

    def log_exception(self, typ: Any, value: BaseException | None, tb: Any) -> None:
        if not isinstance(value, ValidationError | HTTPError | InvalidInput):
            super().log_exception(typ, value, tb)


class _Actions(_Route):
    async def post(self, name: str) -> None:
        action = ACTIONS[self.known(name)].model_validate_json(self.request.body)
        header = self.request.headers.get
        keys = IdempotencyKeys(header("Idempotency-Key") or None, header("Saga-Do-Key") or None)
        if keys.do and not (keys.own and action.undoes):
            raise HTTPError(400, "Saga-Do-Key is for an undo that has an Idempotency-Key")
        self.answer(await self.service.perform(name, action, keys, self.caller()))

    async def get(self, name: str) -> None:
        key, reference, order = self.query("key"), self.query("reference"), self.query("order")
        if key and not reference:
            reply = self.service.look_up(self.known(name), order or "", key, self.caller())
        elif reference and order and not key:
            reply = self.service.search(self.known(name), order, reference, self.caller())
        else:
            raise HTTPError(400, "a look-up needs either ?key=, or ?reference= and ?order=")
        self.answer(await reply)


class _Faults(_Route):
    def post(self) -> None:
        fault = Fault.model_validate_json(self.request.body)
        self.known(fault.action.removesuffix(LOOKUP))
        if fault.action.endswith(LOOKUP) and fault.kind in ("reject", "ignore_keys"):
            raise HTTPError(400, "%s does not apply to a look-up", fault.kind)
        self.service.add_fault(fault)
        self.write({})

    def delete(self) -> None:
        self.service.clear_faults(self.query("order"))
        self.write({})


class _Stalled(_Route):
    def get(self) -> None:
        self.write({"calls": [call.model_dump() for call in self.service.stalled()]})

    def put(self) -> None:
        if not (order := self.query("order")):
            raise HTTPError(400, "pinning needs ?order=")
        self.write({"pinned": self.service.pin(order)})


class _Stock(_Route):
    def get(self) -> None:
        self.write(self.service.ledger.stock())

    def put(self) -> None:
        with self.service.ledger.transaction():
            for sku, available in _STOCK.validate_json(self.request.body).items():
                self.service.ledger.set_stock(sku, available)
        self.get()


class _Ledger(_Route):
    def get(self) -> None:
        records = self.service.ledger.records(self.query("order"), self.query("action"))
        self.write(records.model_dump())


class _Health(_Route):
    def get(self) -> None:
        self.write({"status": "ok"})


def application(service: Service) -> Application:
    routes = {
        "/actions/([^/]+)": _Actions,
        "/faults": _Faults,
        "/stalled": _Stalled,
        "/stock": _Stock,
        "/ledger": _Ledger,
        "/health": _Health,
    }
    return Application(
        [(path, route, {"service": service}) for path, route in routes.items()],
        log_function=lambda _: None,  # The ledger is the access log.
    )
