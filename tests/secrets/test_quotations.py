"""Which parts of a text count as quoting a secret."""

import base64
import html
import json
import random
import re
import reprlib
import string
from datetime import date
from urllib.parse import quote, quote_plus

import pytest

from sagas.core.secrets import MASK, scrub

CARD = "4929173650284617"
SPELLINGS = {
    "as it is": str,
    "repr": repr,
    "repr twice": lambda text: repr(repr(text)),
    "ascii": ascii,
    "bytes": lambda text: repr(text.encode()),
    "json": json.dumps,
    "json in json": lambda text: json.dumps(json.dumps(text).replace("/", r"\/")),
    "url": quote,
    "form": quote_plus,
    "url twice": lambda text: quote(quote(text, safe="")),
    "html": html.escape,
    "capitals": str.upper,
    "in fours": lambda text: " ".join(text[at : at + 4] for at in range(0, len(text), 4)),
    "indented": lambda text: text.replace("\n", "\n    | "),
}
CUTS = {
    "whole": lambda text, at: text,
    "end": lambda text, at: text[:at] + "...",
    "start": lambda text, at: "…" + text[at:],
    "middle": lambda text, at: f"{text[:at]}...{text[at + 3 :]}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("cut", CUTS)
def test_no_spelling_and_no_cut_leaves_a_recognisable_part(spelling, cut):
    """The secrets' own letters are in no escape, so any that are left are the secret's."""
    chance = random.Random(f"{spelling} {cut}")
    for _ in range(40):
        letters = chance.choices("ghjkvwyzGHJKVWYZ", k=chance.randint(8, 40))
        for odd in chance.choices("'\"/ \n&@é€😀<+=", k=chance.randint(0, 4)):
            letters.insert(chance.randrange(len(letters)), odd)
        secret = "".join(letters)
        quoted = SPELLINGS[spelling](CUTS[cut](secret, chance.randrange(1, len(secret))))
        said = scrub(f"no: {quoted} (code 51)", [secret])
        assert (said[:4], said[-10:]) == ("no: ", " (code 51)")
        # One letter next to a cut tells nothing.
        assert len(re.findall("[ghjkvwyz]", said.lower())) <= 2, (secret, said)


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        (CARD, "card 4929-1736-5028-4617.", "card #."),
        (CARD, f"no {CARD[3:12]} here", "no # here"),
        (CARD, f"not {{'card': '{CARD[:4]}", "not {'card': '#"),
        (CARD * 3, reprlib.repr(CARD * 3), "'#...#'"),
        ("829", "cvc829, or '82...'", "cvc#, or '#...'"),
        ("738291", "code 7382 is short", "code # is short"),
        ("-._-", "pin -._-!", "pin #!"),
        (r"C:\new\token", json.dumps(r"C:\new\token"), '"#"'),
        ("ab%41cdefg", quote("ab%41cdefg"), "#"),
        (b"\xff\xfekey\x80\x81", repr(b"\xff\xfekey\x80\x81"), "b'#'"),
        ("1990-05-17", repr(date(1990, 5, 17)), "datetime.date(#)"),
        ({"number": 4929173650, "DE8937040044": 1}, "number 4929173650 DE8937040044", "number # #"),
    ],
)
def test_what_is_masked(secret, text, shown):
    assert scrub(text, [secret]).replace(MASK, "#") == shown


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_password_in_a_basic_header(user):
    header = base64.b64encode(f"{user}:correct horse battery".encode()).decode()
    assert header[10:16] not in scrub(f"bad header Basic {header}", ["correct horse battery"])


def test_a_number_that_lost_its_spaces_before_it_was_encoded():
    header = base64.b64encode(b"u:4929173650284617").decode()
    assert header[10:16] not in scrub(f"bad header Basic {header}", ["4929 1736 5028 4617"])


def test_ordinary_text_is_left_as_it_is():
    text = (
        "CardError: the card ending 4617 was declined (HTTP 402, 49 left, 100% sure). Retrying...\n"
        '  File "/srv/shop/steps.py", line 173, in charge\nUSD is not a concrete currency'
    )
    assert scrub(text, [CARD, "secret", "US", "a", {"currency": "eur"}, "", None]) == text.replace(
        " a ", f" {MASK} "
    )


def test_a_large_secret_in_a_large_text():
    secret = "".join(random.Random(1).choices(string.ascii_letters, k=300_000))
    said = scrub(f"bad key {secret}" + "\\" * 1_000_000 + f"{secret} was refused", [secret])
    assert (said[:8], said[-8:], len(said) < 100) == ("bad key ", " refused", True)


def test_a_very_long_text_is_cut_where_no_piece_of_a_secret_is_left():
    for shift in range(0, 25, 6):
        said = scrub("x" * shift + f"{CARD} is bad; " * 2_600, [CARD])
        assert not re.search(r"\d", said)


def test_a_secret_that_can_not_be_read_hides_the_whole_text():
    endless = [CARD]
    endless.append(endless)
    assert scrub(f"no {CARD}", [endless]) == MASK
