import subprocess
import sys
from typing import Any

import pytest
from pydantic import BaseModel, SecretStr

from sagas import InvalidPlan


class Node(BaseModel):
    id: str
    parent: "Node | None" = None
    pair: tuple[int, str] = (0, "")
    notes: dict[str, Any] = {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "undeclared"}, "kind: it takes 'readonly' or"),
        ({"undo_ulr": "x"}, "Did you mean undo_url"),
        ({"when_unknown": True}, "belongs to its undo"),
        ({"rejects": KeyError}, "status gives the outcome"),
        ({"undo": {"unavailable": KeyError}}, "status gives the outcome"),
        ({"undo": "/undo"}, "Its address is undo_url"),
        ({"undo": {"on_failur": "halt"}}, "Did you mean on_failure"),
        ({"timeout": -1}, "timeout must be above zero"),
        ({"description": 1}, "description takes text"),
        ({"remedy_body": {}}, "no remedy_url"),
        ({"remedy_probe_url": "/probe"}, "no remedy_url"),
        ({"kind": "pivot", "undo_url": "/undo"}, "can't have an undo"),
        ({"kind": "readonly", "probe_url": "/probe"}, "would never run"),
        ({"kind": "readonly", "remedy_url": "/remedy"}, "nothing to remedy"),
        ({"args": ["name"]}, "names and types"),
        ({"args": {"from": str}}, "name of a Python argument"),
        ({"args": {"name": "str"}}, "needs a type"),
        ({"args": {"qty": (int, "many")}}, "the default of"),
        ({"args": {"token": SecretStr}}, "secret_keys"),
        ({"args": {"result": str}}, 'an argument "result"'),
        ({"output": {"id": str}}, "output: it needs a type"),
        ({"headers": {"X": "hunter2"}}, "name of a Celery setting"),
        ({"headers": "Bearer hunter2"}, "name of a Celery setting"),
        ({"headers": lambda ctx: {}}, "function of no arguments"),
        ({"body": None}, "None is no body"),
        ({"body": {1: 2}}, "keys of a JSON object"),
        ({"body": [float("nan")]}, "a fixed value"),
        ({"body": [object()]}, "a fixed value"),
        ({"body": [SecretStr("hunter2")]}, "holds a secret"),
        ({"body": "$.input..name"}, "is not a path"),
        ({"body": "$.input.nme"}, "Did you mean name"),
        ({"body": "$.input.name.first"}, "has no first"),
        ({"body": "$.input.name[0]"}, r"has no \[0\]"),
        ({"body": "$.output.id"}, "has no output"),
        ({"body": "$.do_key"}, "has no do_key"),
        ({"undo_body": "$.output.parent.uid", "output": Node}, "undo_body: .* has no uid"),
        ({"undo_body": "$.output.pair[2]", "output": Node}, r"has no \[2\]"),
        ({"undo_body": "$.output", "output": None}, "has no output"),
        ({"undo_body": "$.output.id", "undo": {"when_unknown": True}}, "may run with no"),
        ({"undo_url": "/{$.output.id}", "undo": {"when_unknown": True}}, "may run with no"),
        ({"undo_probe_url": "/{$.output.id}"}, "has no output"),
        ({"url": None}, "takes text"),
        ({"url": "users.test/hunter2"}, "must begin with http"),
        ({"url": "http://127.0.0.999/"}, "host or port"),
        ({"url": "http:///hunter2"}, "host or port"),
        ({"url": "http://ada:hunter2/@users.test"}, "host or port"),
        ({"url": "http://{$.input.name}/"}, "never choose the host"),
        ({"url": "/hunter2\n"}, "control character"),
        ({"url": "/do#hunter2"}, "never sent"),
        ({"url": "/{hunter2}"}, "braces hold a path"),
        ({"url": "/{$.input.name"}, "braces hold a path"),
        ({"url": "/{$.input}"}, "not text or a number"),
    ],
)
def test_a_wrong_declaration_is_refused_whole(site, options, message):
    with pytest.raises(InvalidPlan, match=message) as caught:
        site.step(**options)
    assert 'step "user"' in str(caught.value)
    assert "hunter2" not in str(caught.value)
    assert "sagas.user" not in site.app.tasks


def test_paths_follow_unions_tuples_and_open_dicts(site, service):
    body = ["$.input.n.parent.id", "$.input.n.pair[1]", "$.input.n.notes.x-y.z"]
    node = Node(id="a", parent=Node(id="b"), pair=(1, "c"), notes={"x-y": {"z": None}})
    site.run(site.step(args={"n": Node}, body=body), args={"n": node})
    assert service.requests[0].body == ["b", "c", None]


def test_each_endpoint_is_a_task_with_the_usual_options(site):
    site.step(probe_url="/probe", remedy_url="/remedy", rate_limit="9/s", undo={"rate_limit": 2})
    tasks = {name: task for name, task in site.app.tasks.items() if name.startswith("sagas.user")}
    limits = {name.removeprefix("sagas.user"): task.rate_limit for name, task in tasks.items()}
    assert limits == {"": "9/s", ".probe": 0, ".undo": 2, ".remedy": 0}


def test_a_name_is_declared_once(site):
    site.step()
    with pytest.raises(InvalidPlan, match=r"declared twice, first by Sagas\.http"):
        site.step()


@pytest.mark.parametrize(("kind", "lack"), [("compensable", "no undo"), ("pivot", "approval")])
def test_an_incomplete_step_cannot_be_planned(site, kind, lack):
    with pytest.raises(InvalidPlan, match=lack):
        site.saga(site.step(kind=kind))


def test_a_plan_cannot_pass_an_undeclared_argument(site):
    with pytest.raises(InvalidPlan, match="nmae"):
        site.saga(site.step(), args={"nmae": "Ada"})


def test_importing_the_library_does_not_import_httpx():
    code = "import sys; from sagas import Sagas; sys.exit('httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
