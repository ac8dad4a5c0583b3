"""Signing in with a name and a password: by a form, or for programs by HTTP Basic."""

import asyncio
import base64
import hmac
import logging
import re
import secrets
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from sagas.console import paths
from sagas.console.access import origins, user_file
from sagas.console.access.cookies import SESSION
from sagas.console.access.logins import Login
from sagas.console.access.user_file import Account, UserFile
from sagas.console.users import User
from sagas.console.visits import Site, Visit
from sagas.core.errors import InvalidInput

log = logging.getLogger("sagas")

SESSION_SECONDS = 12 * 3600
GUESSES, GUESS_SECONDS = 10, 60
_WRONG = "That name and password do not match."
# A browser reads "//name", "/\name" and "/<tab>/name" as another site.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


class Passwords(Login):
    has_sign_out = True

    def __init__(self, file: UserFile) -> None:
        self._file, self._fault = file, ""
        self._sessions: dict[str, tuple[Account, float]] = {}
        # One thread, so that a flood of guesses is counted in turn and takes one core at most.
        self._checker = ThreadPoolExecutor(1, "sagas-passwords")
        self._misses: Counter[tuple[str, str]] = Counter()
        self._counting_since = monotonic()
        self._key = secrets.token_bytes(32)
        self._proven: dict[str, bytes] = {}
        """Spares a program the slow hash on each call."""

    async def identify(self, request: Request) -> User | None:
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if paths.is_api(request) and scheme.lower() == "basic":
            account = await self._check(request, *_basic(encoded))
            return account.user if account else None
        then, ends = self._sessions.get(SESSION.read(request), (None, 0))
        if then is None or ends < monotonic():
            return None
        now = self._accounts().get(then.user.name)
        return now.user if now and now.password_hash == then.password_hash else None

    def refusal(self, request: Request) -> HTTPException:
        if paths.is_api(request):
            challenge = {"WWW-Authenticate": 'Basic realm="sagas", charset="UTF-8"'}
            return HTTPException(401, "Give a user's name and password by HTTP Basic.", challenge)
        query = request.scope["query_string"].decode("latin-1")
        page = f"{quote(paths.own_path(request))}{'?' * bool(query)}{query}"
        to = paths.link(request, "/sign-in", next=None if page == "/" else page)
        return HTTPException(303, headers={"Location": to})

    def owns(self, path: str) -> bool:
        return path in ("/sign-in", "/sign-out")

    async def answer(self, site: Site, request: Request, body: bytes) -> Response:
        if request.method not in (*origins.READS, "POST"):
            raise HTTPException(405, headers={"Allow": "GET, HEAD, POST"})
        if paths.own_path(request) == "/sign-in":
            return await self._sign_in(site, request, origins.fields(body))
        if request.method == "POST":
            return self._go(request, "/sign-in", None)
        if request.state.user is None:
            return RedirectResponse(paths.link(request, "/sign-in"), 303)
        return Visit(request, request.state.user, site).page("access/sign_out.html")

    async def _sign_in(self, site: Site, request: Request, form: dict[str, str]) -> Response:
        wanted = form.get("next") or request.query_params.get("next", "")
        page = wanted if _OWN_PAGE.fullmatch(wanted) else "/"
        name, status, problem = form.get("name", "").strip(), 200, None
        if request.method == "POST":
            try:
                if account := await self._check(request, name, form.get("password", "")):
                    return self._go(request, page, account)
                status, problem = 403, _WRONG
            except HTTPException as error:
                status, problem = error.status_code, error.detail
        return site.front_page(
            request, "access/sign_in.html", status, name=name, next=page, problem=problem
        )

    def _go(self, request: Request, page: str, account: Account | None) -> Response:
        """End the session that there was, and with an account begin a new one."""
        now, old = monotonic(), SESSION.read(request)
        self._sessions = {t: s for t, s in self._sessions.items() if s[1] > now and t != old}
        token = ""
        if account:
            token = secrets.token_urlsafe(32)
            self._sessions[token] = account, now + SESSION_SECONDS
        cookie = {"set-cookie": SESSION.header(request, token)}
        return RedirectResponse(paths.link(request, page), 303, cookie)

    def _accounts(self) -> dict[str, Account]:
        """A damaged file lets nobody in: the edit may have been meant to remove someone."""
        try:
            accounts, self._fault = self._file.accounts(), ""
        except InvalidInput as error:
            if str(error) != self._fault:
                self._fault = str(error)
                log.error("Nobody can use the console until this is mended: %s", error)
            raise HTTPException(503, "The file of users can't be read. The log says why.") from None
        return accounts

    async def _check(self, request: Request, name: str, password: str) -> Account | None:
        name = user_file.normalize(name)
        account, address = self._accounts().get(name), request.client.host if request.client else ""
        check = self._checker.submit(self._verify, (address, name), account, password)
        return account if await asyncio.wrap_future(check) else None

    def _verify(self, caller: tuple[str, str], account: Account | None, password: str) -> bool:
        if monotonic() - self._counting_since > GUESS_SECONDS:
            self._misses, self._counting_since = Counter(), monotonic()
        if self._misses[caller] >= GUESSES:
            wait = {"Retry-After": str(GUESS_SECONDS)}
            raise HTTPException(429, "Too many wrong passwords. Try again in a minute.", wait)
        if account is None:
            # As slow as for a real user, so that the time taken does not say who exists.
            user_file.hash_password(password)
        else:
            stored, proof = (
                account.password_hash,
                hmac.digest(self._key, password.encode(), "sha256"),
            )
            known = hmac.compare_digest(self._proven.get(stored, b""), proof)
            if known or user_file.password_matches(password, stored):
                self._proven[stored] = proof
                return True
        self._misses[caller] += 1
        return False


def _basic(encoded: str) -> tuple[str, str]:
    try:
        raw = base64.b64decode(encoded)
    except ValueError:
        return "", ""
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        # The older standard, which `requests` still follows.
        text = raw.decode("latin-1")
    name, _, password = text.partition(":")
    return name, password
