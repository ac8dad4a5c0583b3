import time
from pathlib import Path

import pytest

from sagas import InvalidInput
from sagas.cli.files import read_json

TEXT = '{\n  "name": "Zoë \\"[{\\" NaN 😀",\n  "lines": [{"qty": 0.1}, {"qty": 2}]\n}\n'
VALUE = {"name": 'Zoë "[{" NaN 😀', "lines": [{"qty": 0.1}, {"qty": 2}]}
MIB = 1024 * 1024


def read(folder: Path, raw: bytes) -> object:
    (folder / "in.json").write_bytes(raw)
    return read_json(str(folder / "in.json"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_every_unicode_form_gives_the_same_value(tmp_path: Path, encoding: str, mark: str) -> None:
    for newline in ("\n", "\r\n", "\r"):
        assert read(tmp_path, (mark + TEXT.replace("\n", newline)).encode(encoding)) == VALUE


REFUSED = {
    "legacy": ('{\r\n"a": "Zoë"}'.encode("cp1252"), "line 2 has the byte 0xeb.*ambiguous"),
    "cut": ('{"a": 1}'.encode("utf-16")[:-1], "not UTF-16"),
    "empty": (b" \n", "it is empty"),
    "ctrl-z": (b"{}\x1a", "line 1, column 3: Text follows the JSON value"),
    "surrogate": (b'"\xed\xa0\x80"', "half of a character"),
    "duplicate": (b'{"a": {"b": 1},\n "\\u0061": 2}', 'the key "a" is given twice'),
    "nan": (b'{"a":\n NaN}', "NaN is not a JSON number"),
    "infinity": (b"[-Infinity]", "-Infinity is not a JSON number"),
    "overflow": (b"[1e999]", "would be read as inf"),
    "underflow": (b"[1e-999]", "would be read as 0.0"),
    "exponent": (b"[1e99999999999999999999999]", "would be read as inf"),
    "rounded": (
        b"[\n12345678901234567.89]",
        "the number 12345678901234567.89 would .*put it in quotes",
    ),
    "digits": (b"9" * 100_000, "over 1,000 digits"),
    "trailing": (b"{}\n\nthanks", "line 3, column 1: Text follows the JSON value"),
    "comma": (b'{"a": 1,\n}', "line [12], column .* trailing comma"),
    "comment": (b"// mine\n{}", "line 1, column 1: JSON has no comments"),
    "fence": (b"```json\n{}\n```", "line 1, column 1: A Markdown code fence"),
    "earlier": (b"{'a':\n NaN}", "line 1, column 2: Expecting property name"),
    "escape": (b'{\n"\\x": 1}', "line 2, column 2: Invalid"),
    "unclosed": (b'["' + b'\\"' * 400_000, "Unterminated string"),
    "deep": (b"[" * 65 + b"]" * 65, "it is nested more than 64 deep"),
    "bottomless": (b"[" * MIB, "nested more than 64 deep"),
    "large": (b'"' + b"x" * MIB + b'"', "limit of 1 MiB"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_could_be_misread_is_refused_quickly_with_its_cause(tmp_path: Path, case: str) -> None:
    raw, cause = REFUSED[case]
    began = time.process_time()
    with pytest.raises(InvalidInput, match=rf"in\.json.*{cause}"):
        read(tmp_path, raw)
    assert time.process_time() - began < 2


def test_the_limits_themselves_are_allowed(tmp_path: Path) -> None:
    assert str(read(tmp_path, b"[" * 64 + b"]" * 64)) == "[" * 64 + "]" * 64
    assert read(tmp_path, f'"{"x" * (MIB - 2)}"'.encode("utf-32")) == "x" * (MIB - 2)


def test_what_is_not_a_readable_file_is_named(tmp_path: Path) -> None:
    for path, cause in (
        (tmp_path / "gone", "No such"),
        (tmp_path, "directory"),
        ("/dev/zero", "1 MiB"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            read_json(str(path))
