"""What a `Sagas` refuses to take in, before anything runs."""

import json

import pytest
from celery import Celery
from click.testing import CliRunner
from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from sagas import Catalogue, Ctx, InvalidPlan, Plan, Sagas
from sagas.cli.main import main

KEY = "k" * 43 + "="


class Card(BaseModel):
    number: SecretStr | None


def new_shop(**options):
    return Sagas(Celery(set_as_current=False), **options)


def step_in(catalogue, name, **options):
    return catalogue.readonly(name, **options)(lambda ctx: None)


def test_remote_steps_have_no_task_however_and_whenever_they_come():
    shop, theirs, bundle = new_shop(), Catalogue(), Catalogue()
    step_in(theirs, "early", queue="theirs")
    bundle.include(theirs, remote=True)
    step_in(bundle, "ours", queue="ours")
    shop.include(bundle)
    step_in(theirs, "late", queue="theirs")
    assert sorted(shop._definitions) == ["early", "late", "ours"]
    assert [name for name in shop._app.tasks if name.startswith("sagas.")] == ["sagas.ours"]
    with pytest.raises(InvalidPlan, match="both as remote and as local"):
        shop.include(theirs)
    with pytest.raises(InvalidPlan, match="remote takes False or True"):
        shop.include(Catalogue(), remote="yes")


def test_the_catalogue_marks_remote_steps(monkeypatch):
    shop, theirs = new_shop(), Catalogue()
    step_in(shop, "here", queue="ours")
    step_in(theirs, "there", queue="theirs")
    shop.include(theirs, remote=True)
    monkeypatch.setattr("sagas.cli.apps.load", lambda _: [shop])
    text, data = (
        CliRunner().invoke(main, ["-A", "app", "catalogue", *flag]).stdout
        for flag in ([], ["--json"])
    )
    assert ["another service" in part for part in text.strip().split("\n\n")] == [False, True]
    assert [step.get("remote") for step in json.loads(data)["steps"]] == [None, True]


def test_with_remote_steps_every_step_names_its_queue():
    shop, theirs, vague = new_shop(), Catalogue(), Catalogue()
    step_in(vague, "anywhere")
    with pytest.raises(InvalidPlan, match='"anywhere" is remote, so it must name the queue'):
        shop.include(vague, remote=True)
    there = step_in(theirs, "there", queue="theirs")
    shop.include(theirs, remote=True)
    step_in(shop, "here")
    with pytest.raises(InvalidPlan, match='"here" names no queue'):
        shop.saga("saga")(lambda plan, _: plan.do(there))
    with pytest.raises(InvalidPlan, match='"here" names no queue'):
        shop._prepare_keeper(tuple)


def argument(shop, secret):
    @shop.readonly("it")
    def it(ctx: Ctx, value: secret) -> None: ...


def output(shop, secret):
    theirs = Catalogue()

    @theirs.readonly("it")
    def it(ctx: Ctx) -> secret: ...

    shop.include(theirs)


def undo_output(shop, secret):
    @shop.compensable("it")(lambda ctx: None).undo()
    def undo(ctx: Ctx) -> secret: ...


def saga_input(shop, secret):
    @shop.saga("it")
    def it(plan: Plan, value: secret) -> None:
        plan.sleep(1)


def planner_input(shop, secret):
    step = step_in(shop, "step")

    @shop.planner("it")
    def it(menu, value: secret) -> None:
        menu.offer(step)


def signal(shop, secret):
    @shop.saga("it")
    def it(plan: Plan, _: int) -> None:
        plan.wait_for("code", secret, timeout=1)


@pytest.mark.parametrize("secret", [SecretStr, list[SecretBytes], Secret[int], Card])
@pytest.mark.parametrize(
    "declare", [argument, output, undo_output, saga_input, planner_input, signal]
)
def test_a_secret_type_needs_keys(declare, secret):
    with pytest.raises(InvalidPlan, match=r"holds a secret\. Give Sagas secret_keys"):
        declare(new_shop(), secret)
    declare(new_shop(secret_keys=[KEY]), secret)


def test_the_secrets_of_a_remote_step_are_its_own_services_affair():
    shop, theirs = new_shop(), Catalogue()

    @theirs.readonly("token", queue="theirs")
    def token(ctx: Ctx) -> SecretStr: ...

    shop.include(theirs, remote=True)
    shop.saga("unread")(lambda plan, _: [plan.do(token)][1:])
    with pytest.raises(InvalidPlan, match='the result of saga "read" holds a secret'):

        @shop.saga("read")
        def read(plan: Plan, _: int) -> SecretStr:
            return plan.do(token)
