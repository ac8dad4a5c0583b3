"""The protocol explains itself. The simulator holds its table of phases against the engine."""

import ast
import inspect
from itertools import pairwise
from typing import get_args

from sagas import EventType
from sagas.core import events, state
from tests.docs import phases


def test_the_diagram_is_drawn_from_the_table():
    assert "running --> landed: reported" in phases.redrawn()
    assert phases.PAGE.read_text() == phases.redrawn(), "run python -m tests.docs.phases"


def test_the_table_names_every_phase_and_only_real_events():
    named = {phase for before, _, after in phases.ROWS for phase in (before, after)}
    assert named - {"any"} == set(state.Phase)
    assert {event for _, event, _ in phases.ROWS} <= set(EventType)


def test_every_event_says_what_it_means():
    assert [event.__name__ for event in get_args(events.Event) if not event.__doc__] == []


def test_every_field_of_the_state_says_what_it_means():
    classes = [node for node in ast.parse(inspect.getsource(state)).body if hasattr(node, "bases")]
    explained = {
        f"{owner.name}.{field.target.id}": isinstance(following, ast.Expr)
        for owner in classes
        for field, following in pairwise([*owner.body, None])
        if isinstance(field, ast.AnnAssign)
    }
    assert explained["Op.phase"]
    assert [name for name, has_text in explained.items() if not has_text] == []
