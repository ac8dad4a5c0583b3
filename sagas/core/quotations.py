"""Finding where a text quotes a secret, though it is cut short, escaped or spaced out.

Text and secret are both *folded*: escapes are decoded, and case and separators are dropped. Any
six characters in a row that they then share are a quotation. Fewer would match ordinary words, so
a shorter piece counts only if it stands alone and is most of a secret, or is next to a cut.

The work grows with the text plus the secrets, and never with their product.
"""

import base64
import html
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

Span = tuple[int, int]

_RUN = 6
_SHORTEST_INSIDE_A_WORD = 3
_LONGEST_CREDENTIAL = 4_096
_SEPARATORS = re.compile(r"""[\s\x00-\x1f\-_.,:;/\\|+'"()…]+""")
# A text that is escaped again has more backslashes, or %25 for each %.
_X, _U, _HEX = r"(?:%(?:25){0,3}|\\{1,8}x)", r"\\{1,8}u", "[0-9a-fA-F]"
_ESCAPE = re.compile(
    f"(?P<bytes>{_X}[c-fC-F]{_HEX}(?:{_X}[89abAB]{_HEX}){{1,3}}|{_X}{_HEX}{{2}})"
    f"|(?P<utf16>(?:{_U}[dD][89abAB]{_HEX}{{2}})?{_U}{_HEX}{{4}})"
    rf"|\\{{1,8}}U(?P<utf32>{_HEX}{{8}})"
    r"|(?P<entity>&#?\w{1,8};)"
    r"|\\{1,8}[nrt]"
)
_ESCAPE_OR_CHARACTER = re.compile(f"{_ESCAPE.pattern}|(?P<plain>.)", re.DOTALL)
_BYTE = re.compile(f"{_X}({_HEX}{{2}})")
_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}
_ELLIPSIS = re.compile(r"\. ?\. ?\.|…")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class _Folded(NamedTuple):
    text: str
    spans: list[Span]
    """Where each of its characters is in the original."""


class Quotations:
    def __init__(self, secrets: Collection[str]) -> None:
        forms = {form for secret in secrets for form in _forms(secret) if form}
        self._long = " ".join(form for form in forms if len(form) >= _RUN)
        self._heads = {form[:size] for form in forms for size in range(2, _RUN)}
        self._tails = {form[-size:] for form in forms for size in range(2, _RUN)}
        self._most = {
            piece
            for form in forms
            for size in range(max(len(form) // 2 + 1, min(len(form), 3)), _RUN)
            for piece in (form[:size], form[-size:])
        }
        # Too little is left of these once they are folded, so they are also sought as they are.
        self._short = [
            secret
            for secret in secrets
            if len(secret) >= _SHORTEST_INSIDE_A_WORD and len(_fold(secret)) < _RUN
        ]

    def replace(self, text: str, mask: str, *also: Span) -> str:
        kept, end = [], -1
        for start, stop in sorted((*self._find(text), *also)):
            if start > end:
                kept.append(text[max(end, 0) : start])
            end = max(end, stop)
        return mask.join([*kept, text[max(end, 0) :]])

    def _find(self, text: str) -> Iterator[Span]:
        for size in range(_SHORTEST_INSIDE_A_WORD, _RUN + 1):
            alike = [secret for secret in self._short if min(len(secret), _RUN) == size]
            yield from _shared(text, alike, size)
        # What looks like an escape may not be one, so the text is read both ways.
        for decoding in (False, True) if _ESCAPE.search(text) else (False,):
            folded = _fold_text(text, decoding)
            found = (*_shared(folded.text, [self._long], _RUN), *self._pieces(text, folded))
            yield from (
                (folded.spans[start][0], folded.spans[stop - 1][1]) for start, stop in found
            )

    def _pieces(self, text: str, folded: _Folded) -> Iterator[Span]:
        """The quotations that are shorter than a run."""
        letters, spans = folded
        ends, starts = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
        gaps = {
            at: _ESCAPE.sub(_unescape, text[ends[at] : starts[at]])
            for at in range(len(letters) + 1)
            if ends[at] < starts[at]
            or at in (0, len(letters))
            or not letters[at - 1 : at + 1].isalnum()
        }
        for start, before in gaps.items():
            for stop in filter(gaps.__contains__, range(start + 1, start + _RUN)):
                piece, after = letters[start:stop], gaps[stop]
                # A slice, or a format such as :.80, leaves no mark but the end of the line.
                ends_line = len(piece) > 2 and (stop == len(letters) or "\n" in after)
                if (
                    piece in self._most
                    or (piece in self._heads and (ends_line or _ELLIPSIS.search(after)))
                    or (piece in self._tails and _ELLIPSIS.search(before))
                ):
                    yield start, stop


def decode_bytes(raw: bytes) -> str:
    """As UTF-8, and what is not that as Latin-1."""
    return raw.decode(errors="surrogateescape").translate(_LATIN_1)


def _shared(text: str, secrets: Collection[str], size: int) -> Iterator[Span]:
    if not any(secrets):
        return
    runs = list(_runs(text, size))
    shared = set(runs).intersection(run for secret in secrets for run in _runs(secret, size))
    yield from ((at, at + size) for at, run in enumerate(runs) if run in shared)


def _runs(text: str, size: int) -> Iterable[tuple[str, ...]]:
    return zip(*(text[offset:] for offset in range(size)), strict=False)


def _forms(secret: str) -> Iterator[str]:
    yield _fold(secret)
    yield _fold(_ESCAPE.sub(_unescape, secret))
    if _DATE.match(secret):
        # As repr() writes a date.
        yield _fold(secret.replace("-0", "-"))
    if _RUN <= len(secret) <= _LONGEST_CREDENTIAL:
        # As in a header for basic authentication, where it follows a name of any length.
        for text in {secret, _SEPARATORS.sub("", secret)}:
            raw = text.encode(errors="replace")
            yield from (_fold(base64.b64encode(raw[skip:]).decode()) for skip in range(3))


def _fold(text: str) -> str:
    return _SEPARATORS.sub("", text).casefold()


def _fold_text(text: str, decoding: bool) -> _Folded:
    tokens: Iterable[tuple[str, Span]]
    if decoding:
        found = _ESCAPE_OR_CHARACTER.finditer(text)
        tokens = ((match["plain"] or _unescape(match), match.span()) for match in found)
    else:
        tokens = ((char, (at, at + 1)) for at, char in enumerate(text))
    placed = [(char, span) for token, span in tokens for char in _fold(token)]
    return _Folded("".join(char for char, _ in placed), [span for _, span in placed])


def _unescape(match: re.Match[str]) -> str:
    if found := match["bytes"]:
        return decode_bytes(bytes.fromhex("".join(_BYTE.findall(found))))
    if found := match["utf16"]:
        digits = found.replace("\\", "").replace("u", "")
        return bytes.fromhex(digits).decode("utf-16-be", errors="ignore")
    if found := match["utf32"]:
        return bytes.fromhex(found).decode("utf-32-be", errors="ignore")
    return html.unescape(match["entity"] or "")
