"""The reference servers from npm, which `./ops/test` installs, and random calls to make to them."""

import json
import os
import stat
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools"
FILESYSTEM = TOOLS / "mcp-filesystem/node_modules/.bin/mcp-server-filesystem"
MEMORY = TOOLS / "mcp-memory/node_modules/.bin/mcp-server-memory"

TEXTS = {
    "crlf.txt": b"one\r\ntwo\r\nthree\r\n",
    "mixed.txt": b"one\r\ntwo\nthree\rfour\r\r\n",
    "bom.txt": b"\xef\xbb\xbfone\ntwo\n",
    "unended.txt": b"one\ntwo",
    "empty.txt": b"",
    "odd.txt": "one\0\ntwo \u2028 \ufffd \U0001f600\x0c\n\n\n".encode(),
    "diff.md": b"```diff\n@@ -1,1 +1,1 @@\n-one\n\\ No newline at end of file\n+two\n````\n",
    "drawing.svg": b"<svg>\n  <one/>\n  <two/>\n</svg>\n",
    "in here/cafe\u0301.py": b"def one():\n\tif two:\n\t\treturn 3\n" * 9,
}
WORDS = [
    "one",
    "two",
    "",
    " ",
    "\n",
    "\r\n",
    "\r",
    "$&",
    "\U0001f600",
    "\t",
    '"',
    "\\",
    "e\u0301",
    "\0",
]


def fill(folder):
    for name, data in TEXTS.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    (folder / "unended.txt").chmod(0o751)
    (folder / "bom.txt").chmod(0o600)
    (folder / "link").symlink_to("crlf.txt")
    (folder / "way in").symlink_to("in here")


def tree(folder):
    """Each path's mode, and its bytes or the target of its link."""
    return {
        str(path.relative_to(folder)): (
            stat.filemode(path.lstat().st_mode),
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }


def words(random):
    return "".join(random.choices(WORDS, k=random.randrange(8)))


def file_call(random, folder):
    """A call that the server will carry out, and that has an undo."""
    paths = sorted(each for each in folder.rglob("*") if each.exists())
    files = [each for each in [*paths, *sorted(folder.glob("way in/*"))] if each.is_file()]
    file, choice = random.choice(files), random.random()
    path = str(random.choice([file, file.relative_to(folder)]))
    if choice < 0.3:
        return "write_file", {"path": path, "content": words(random)}
    if choice < 0.75:
        lines = file.read_bytes().decode().replace("\r\n", "\n").split("\n")
        # With blanks around it, the server matches a line loosely.
        old = random.choice(["{}", "   {} "]).format(random.choice(lines).rstrip("\r"))
        edits = [{"oldText": old, "newText": words(random)}]
        return "edit_file", {"path": path, "edits": edits, "dryRun": choice < 0.33}
    if choice < 0.78:
        return "create_directory", {"path": str(file.parent)}
    source = random.choice(paths)
    place = folder if source.is_dir() else file.parent
    return "move_file", {"source": str(source), "destination": f"{place}/{random.random()}"}


def entity(name, *observations, kind="person"):
    return {"name": name, "entityType": kind, "observations": list(observations)}


def relation(source, target, kind="knows"):
    return {"from": source, "to": target, "relationType": kind}


ENTITIES = [
    entity("Ada", "a", "b", "c"),
    entity("Bob", "x", "y", "x"),
    entity("Cy"),
    entity("Di", "d"),
]
# Nobody is called Zed, which the server allows.
RELATIONS = [
    relation(*pair.split()) for pair in ("Ada Bob", "Cy Zed", "Bob Cy", "Ada Ada", "Di Cy")
]


def graph_file(entities=ENTITIES, relations=RELATIONS):
    """The bytes that the server writes for a graph."""
    lines = [{"type": "entity", **each} for each in entities]
    lines += [{"type": "relation", **each} for each in relations]
    texts = (json.dumps(each, separators=(",", ":"), ensure_ascii=False) for each in lines)
    return "\n".join(texts).encode()


def lines_of(file):
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def graph_call(random, file):
    """A call that the server will carry out. Its lists have repeats, and things that exist."""
    lines, names = lines_of(file), ["Ada", "Bob", "Cy", "Di", "Zed", "$secret", "Zo\u00eb", ""]
    known = [each["name"] for each in lines if each["type"] == "entity"]
    related = [relation(x["from"], x["to"]) for x in lines if x["type"] == "relation"]

    def some(items, most=3):
        return random.choices(items, k=random.randint(1, most)) if items else []

    def facts():
        return some([*"abcxy", words(random)])

    new = [relation(*random.choices(names, k=2)) for _ in range(3)]
    added = [{"entityName": name, "contents": facts()} for name in some(known)]
    deleted = [{"entityName": name, "observations": facts()} for name in some(names)]
    return random.choice(
        [
            ("create_entities", {"entities": [entity(name, *facts()) for name in some(names)]}),
            ("create_relations", {"relations": some(new, 5)}),
            ("add_observations", {"observations": added}),
            ("delete_entities", {"entityNames": some(names, 2)}),
            ("delete_relations", {"relations": some(related + new[:1], 2)}),
            ("delete_observations", {"deletions": deleted}),
        ]
    )
