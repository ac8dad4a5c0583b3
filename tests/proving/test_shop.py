"""Every step of the example shop is what it says."""

from contextlib import closing
from decimal import Decimal
from uuid import uuid4

import pytest

from saga_catalogue.providers.actions import ACTIONS
from saga_workers.settings import Settings
from saga_workers.shop import Shop
from sagas import Step
from sagas.testing import Proxy
from tests.providers.test_providers import serving
from tests.proving.steps import UNTESTED, prove, verdicts

TEN = Decimal(10)
PLAIN = {"sku": "kettle", "qty": 1, "amount": TEN, "to": "ada@example.com", "month": 1}
PLAIN |= {"threshold": None, "note": "hi", "member": "ada", "domain": "a.example", "proof": "x"}
PLAIN |= {"lines": [{"sku": "kettle", "qty": 1, "price": 1}]}
EARLIER = {
    "authorisation": ("payment.authorise", {"amount": TEN}),
    "reservation": ("stock.reserve", {"sku": "kettle", "qty": 1}),
    "tenant": ("tenant.create", {}),
    "account": ("account.open", {}),
    "hold": ("wallet.hold", {"month": 1, "amount": TEN}),
}


def steps_of(url):
    shop = Shop(Settings(providers=url, store="redis://127.0.0.1:1/0"))
    defined = shop.engine._definitions.items()
    return shop, {name: Step(each) for name, each in defined if not each.declaration.child}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("providers")
    with serving(folder) as (_, providers), Proxy(providers.url) as proxy:
        providers.set_stock("kettle", 10_000)
        shop, steps = steps_of(proxy.url)
        with closing(shop):
            yield providers, proxy, steps


@pytest.mark.parametrize("name", steps_of("http://127.0.0.1:1")[1])
def test_a_step_of_the_shop_is_proved(site, name):
    providers, proxy, steps = site
    wanted = steps[name]._definition.parameters

    def args():
        order = uuid4().hex
        made = {
            each: providers.perform(action, {"order": order, **more}, key=None).id
            for each, (action, more) in EARLIER.items()
            if each in wanted
        }
        return {n: value for n, value in (PLAIN | made | {"order": order}).items() if n in wanted}

    def in_effect(order=None):
        """How many times each action stands. A second undo would make that negative."""
        counts = dict.fromkeys(ACTIONS, 0)
        for effect in providers.ledger(order).effects:
            undone = ACTIONS[effect.action].undoes
            counts[undone or effect.action] += -1 if undone else 1
        return counts

    proof = prove(steps[name], args=args, observe=in_effect, proxy=proxy)
    assert proof.ok, proof
    untested = proof.findings.keys() - verdicts(proof, "held")
    if name == "stock.hold":
        # Its remedy is for goods that have been shipped, which these have not.
        untested = {each for each in untested if not each.startswith("remedy")}
    assert untested <= UNTESTED | {"remedy.timeouts"}, proof
