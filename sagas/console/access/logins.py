"""The ways in which a console learns who is asking."""

import hmac
import inspect
import secrets
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from sagas.api.decisions import login_name
from sagas.console import paths
from sagas.console.access.origins import SESSION
from sagas.console.users import EVERY_ROLE, User
from sagas.console.visits import Site

Hook = Callable[[Request], User | Awaitable[User | None] | None]


class Login(ABC):
    """A way to learn who made a request."""

    entry = "/"
    """Where to send a person first."""
    has_sign_out = False

    @abstractmethod
    async def identify(self, request: Request) -> User | None: ...

    @abstractmethod
    def refusal(self, request: Request) -> HTTPException:
        """The response for a caller who is not signed in."""

    def owns(self, path: str) -> bool:
        """Whether this is a page of its own, which needs no user."""
        return False

    async def answer(self, site: Site, request: Request, body: bytes) -> Response:
        raise HTTPException(404)


class HostLogin(Login):
    """Asks the application that the console is mounted in."""

    def __init__(self, hook: Hook) -> None:
        self._hook = hook

    async def identify(self, request: Request) -> User | None:
        # A plain function may well ask a database.
        found = await run_in_threadpool(self._hook, request)
        user = await found if inspect.isawaitable(found) else found
        if user is not None and not isinstance(user, User):
            raise TypeError(
                f"authenticate must return a sagas.console.User or None, not {type(user)}."
            )
        return user

    def refusal(self, request: Request) -> HTTPException:
        return HTTPException(401, "Sign in to the application that this console is part of.")


class OneTimeLink(Login):
    """Signs in the first browser to open a printed link, as the person who started the console."""

    def __init__(self) -> None:
        self._token, self._session = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        self._used = False
        self._user = User(login_name(), [EVERY_ROLE])
        self.entry = f"/enter?token={self._token}"

    async def identify(self, request: Request) -> User | None:
        return self._user if _same(SESSION.read(request), self._session) else None

    def refusal(self, request: Request) -> HTTPException:
        return HTTPException(
            401,
            "Open the link that the console printed when it started. It works once, in one "
            "browser. For a new link, start the console again.",
        )

    def owns(self, path: str) -> bool:
        return path == "/enter"

    async def answer(self, site: Site, request: Request, body: bytes) -> Response:
        if request.method != "GET":
            raise HTTPException(405, headers={"Allow": "GET"})
        response = RedirectResponse(paths.link(request, "/"), 303)
        if request.state.user is None:
            if self._used or not _same(request.query_params.get("token", ""), self._token):
                raise self.refusal(request)
            self._used = True
            response.headers.append("set-cookie", SESSION.header(request, self._session))
        return response


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
