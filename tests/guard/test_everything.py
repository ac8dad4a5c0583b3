"""The TypeScript SDK's client and the reference server from npm, which `./ops/test` installs."""

import json
import os
import re
import subprocess

from tests.guard.post import HERE, SAGAS

TOOLS = HERE.parents[1] / ".tools"
SERVER = TOOLS / "mcp-everything/node_modules/.bin/mcp-server-everything"


def seen_through(post, *guard):
    env = {"PATH": os.environ["PATH"], "NODE_PATH": str(TOOLS / "mcp-sdk/node_modules")}
    command = ["node", HERE / "everything_client.cjs", *guard, SERVER, "stdio"]
    options = {"env": env | {"LC_ALL": "C.UTF-8"}, "cwd": post.folder, "stderr": post.log}
    said = subprocess.check_output(command, timeout=120, text=True, **options)
    return json.loads(re.sub(r"created at [^\"]+", "created", said))


def test_the_client_sees_the_same_guarded_as_direct(post):
    assert SERVER.exists(), "run ./ops/test, which installs it"
    store = (f"--store={post.url}", f"--namespace={post.namespace}")
    direct, guarded = (
        seen_through(post),
        seen_through(post, SAGAS, *store, "guard", "--mode=log", "--"),
    )

    # The one difference, which the manual gives: there are no tasks.
    del direct["capabilities"]["tasks"]
    [task] = [each for each in direct["tools"] if each["execution"]["taskSupport"] == "required"]
    direct["tools"].remove(task)
    for part in direct:
        assert guarded[part] == direct[part], part

    called = [name for name, _ in direct["calls"]]
    assert {each["name"] for each in direct["tools"]} <= set(called)
    assert "half \ud83d," in direct["calls"][0][1]["content"][0]["text"]
    assert (len(direct["progress"]), len(direct["samplings"]), len(direct["forms"])) == (2, 1, 1)
    assert len(post.runs()[0].report().steps) == len(called)
