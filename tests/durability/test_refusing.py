"""No run starts and no call is claimed on a Redis that could forget it."""

import re
import shlex
from pathlib import Path

import pytest

from sagas import Client, InvalidPlan, StoreUnavailable
from tests.cli.desk import error, sagas
from tests.matrix.servers import SAFE, client, url
from tests.matrix.site import open_site
from tests.matrix.till import Till

HIDE_CONFIG, HIDE_INFO = 'rename-command CONFIG ""', 'rename-command INFO ""'


def starts(tmp_path, address, **options):
    till = Till(tmp_path, address, **options)
    try:
        return till.sale.start(None).summary().status == "running"
    except StoreUnavailable as refusal:
        assert type(refusal).__name__ == "NotDurable"
        assert list(till.shop.runs()) == []
        return False


@pytest.mark.parametrize(
    ("lines", "accepted_by"),
    [
        (SAFE, "verify trust lossy"),
        ((*SAFE, "maxmemory-policy volatile-lru"), "verify trust lossy"),
        ((), "trust lossy"),
        ((*SAFE, "appendfsync everysec"), "trust lossy"),
        ((*SAFE, "no-appendfsync-on-rewrite yes"), "trust lossy"),
        ((*SAFE, HIDE_CONFIG), "trust lossy"),
        ((*SAFE, HIDE_INFO), "trust"),
        ((*SAFE, HIDE_CONFIG, HIDE_INFO), "trust"),
        ((*SAFE, "maxmemory-policy allkeys-lru"), ""),
        ((*SAFE, "maxmemory-policy allkeys-random", HIDE_CONFIG), ""),
    ],
)
def test_each_mode_accepts_only_its_servers(servers, tmp_path, lines, accepted_by):
    address = url(servers.start(*lines))
    modes = ("verify", "trust", "lossy")
    accepted = [
        mode for mode in modes if starts(tmp_path, address, namespace=mode, durability=mode)
    ]
    assert accepted == accepted_by.split()


def test_the_error_gives_the_settings_and_its_own_fix_works(servers, tmp_path):
    port = servers.start()
    till = Till(tmp_path, url(port))
    with pytest.raises(StoreUnavailable) as refusal:
        till.sale.start(None, key="k")
    said = str(refusal.value)
    assert "appendonly no, appendfsync everysec" in said
    assert all(way in said for way in ('"trust"', '"lossy"', "store=", "sagas server"))
    client(port).execute_command(*re.search(r"`(CONFIG SET .*?)`", said)[1].split())
    assert till.sale.start(None, key="k").summary().status == "running"


def test_the_manuals_fix_works(servers, tmp_path):
    page = (Path(__file__).parents[2] / "docs/redis.md").read_text()
    port = servers.start()
    client(port).execute_command(*shlex.split(re.search(r"^redis-cli (.*)", page, re.M)[1]))
    assert starts(tmp_path, url(port))


def test_no_start_is_acknowledged_before_the_first_log_is_written(servers, tmp_path):
    port = servers.start("rdb-key-save-delay 60000000")
    client(port).set("slow to save", 1)
    client(port).config_set("appendonly", "yes", "appendfsync", "always")
    with pytest.raises(StoreUnavailable, match="first append-only file"):
        Till(tmp_path, url(port)).sale.start(None)


def test_eviction_is_offered_no_mode_as_a_way_out(servers, tmp_path):
    till = Till(tmp_path, url(servers.start(*SAFE, "maxmemory-policy allkeys-lfu")))
    with pytest.raises(StoreUnavailable, match="CONFIG SET maxmemory-policy noeviction") as refusal:
        till.sale.start(None)
    assert "durability=" not in str(refusal.value)


def test_the_variable_is_the_default_and_a_wrong_value_is_named(servers, tmp_path, monkeypatch):
    address = url(servers.start())
    monkeypatch.setenv("SAGAS_DURABILITY", "lossy")
    assert starts(tmp_path, address)
    assert not starts(tmp_path, address, namespace="other", durability="verify")
    monkeypatch.setenv("SAGAS_DURABILITY", "off")
    with pytest.raises(InvalidPlan, match=r"SAGAS_DURABILITY takes .* not 'off'"):
        Client(address)
    with pytest.raises(InvalidPlan, match=r"durability takes .* not False"):
        Till(tmp_path, address, durability=False)


def test_the_flag_is_for_a_bare_store(servers):
    address = url(servers.start())
    retire = ("restored", "--keys-only", "--keys", "-")
    said = error("--store", address, *retire, stdin='["k"]', status=1)
    assert "appendonly no" in said
    sagas("--store", address, "--durability", "trust", *retire, stdin='["k"]')
    assert Client(address).find(key="k").summary().status == "abandoned"
    assert "not both" in error("-A", "app", "--durability", "trust", "ls", status=2)


def test_reading_deciding_and_starting_again_work_on_a_refused_server(servers, tmp_path):
    port = servers.start(*SAFE)
    till = Till(tmp_path, url(port))
    run = till.sale.start(None, key="k")
    client(port).config_set("appendfsync", "no")
    # A reconnect is checked at once, however fresh the last check is.
    client(port).client_kill_filter(_type="normal")
    with pytest.raises(StoreUnavailable, match="appendfsync no"):
        till.sale.start(None)
    assert till.sale.start(None, key="k") == run
    assert Client(url(port)).find(key="k").cancel().status == "compensated"


def test_a_worker_refuses_to_start_and_says_why(servers, tmp_path):
    with open_site(tmp_path, url(servers.start())) as site:
        site.spawn_worker()
        servers.processes.until("the worker to exit", site.processes.exited, 60)
        assert site.processes.exited()["w"] != 0
        assert "CONFIG SET appendonly yes appendfsync always" in site.processes.log("w")


@pytest.mark.parametrize("handoff", [False, True])
def test_workers_claim_nothing_while_a_setting_is_weakened(servers, tmp_path, handoff):
    port = servers.start(*SAFE)
    with open_site(tmp_path, url(port), handoff=handoff) as site:
        site.start_worker()
        run = site.catch_mid_call()
        client(port).config_set("appendfsync", "everysec")
        site.until("the keeper to say so", lambda: "NotDurable" in site.processes.log("w"))
        checked = site.till.shop._store.now()
        site.until("every check to age", lambda: site.till.shop._store.now() > checked + 1000)
        site.ledger.open_gate()
        site.until("a refused claim", lambda: "is not durable" in site.processes.log("w"))
        assert run.report().standing == ["hold", "slow-charge"]
        assert site.ledger.calls(run.id) == ["hold", "charge"]
        client(port).config_set("appendfsync", "always")
        site.audit()
