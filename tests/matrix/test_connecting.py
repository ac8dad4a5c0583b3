"""The store connects wherever Celery does, and a store URL can say all the same things."""

import ipaddress
import json
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import kombu
import pytest
import redis
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sagas import Client, InvalidInput, InvalidPlan, StoreUnavailable
from sagas.api.store_location import store_is_broker
from sagas.store.redis.local import LOOPBACK
from sagas.store.redis.store import RedisStore
from tests.matrix.servers import CLUSTERED, SAFE, SLOTS, open_servers
from tests.matrix.till import Till
from tests.support.ports import free_port

PASSWORD = "hunter2"


class Credentials(redis.CredentialProvider):
    failures = 0

    def get_credentials(self) -> tuple[str, str]:
        if Credentials.failures:
            Credentials.failures -= 1
            raise RuntimeError("no token just now")
        return "ada", "lovelace"


def write_certificate(folder: Path) -> Path:
    """It signs itself, and is for 127.0.0.1 but not for localhost. The file has its key too."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    span = (now - timedelta(days=1), now + timedelta(days=1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(LOOPBACK))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, *span)
    certificate = draft.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path = folder / "test.pem"
    path.write_bytes(
        certificate.public_bytes(pem) + key.private_bytes(pem, form, serialization.NoEncryption())
    )
    return path


@pytest.fixture(scope="module")
def places(tmp_path_factory: pytest.TempPathFactory) -> Iterator[dict[str, Any]]:
    """What the URLs below are filled in with."""
    folder = tmp_path_factory.mktemp("connecting")
    ca = write_certificate(folder)
    tls = [f'tls-{kind}-file "{ca}"' for kind in ("cert", "key", "ca-cert")]
    tls += ["tls-auth-clients no", "tls-replication yes"]
    locked = (*SAFE, f"requirepass {PASSWORD}", "user ada on >lovelace ~* &* +@all")
    # The path of a socket is limited to about 100 bytes, so it is kept out of tmp_path.
    with open_servers(folder / "servers") as servers, TemporaryDirectory() as short:
        plain = servers.start(*locked, f"unixsocket {short}/s")
        secure = servers.start(*locked, *tls, tls=True)
        watch = (f"sentinel monitor m {LOOPBACK} {secure} 1", f"sentinel auth-pass m {PASSWORD}")
        ports = {
            "plain": plain,
            "secure": secure,
            "guard": servers.start(*watch, *tls, "requirepass watch", sentinel=True, tls=True),
            "open_guard": servers.start(*watch, *tls, sentinel=True),
            "nobody": free_port(),
        }
        clustered = (*CLUSTERED, "tls-cluster yes", f"cluster-port {free_port()}")
        ports["node"] = servers.start(*locked, *tls, *clustered, tls=True)
        node = redis.Redis(LOOPBACK, ports["node"], password=PASSWORD, ssl=True, ssl_ca_certs=ca)
        node.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
        servers.processes.until_logged(str(ports["node"]), "Cluster state changed: ok")
        yield {
            **{name: f"{LOOPBACK}:{port}" for name, port in ports.items()},
            **{f"{name}_port": port for name, port in ports.items()},
            "ca": ca,
            "socket": f"{short}/s",
            "pw": f":{PASSWORD}@",
            "provider": f"{__name__}.Credentials",
        }


def fill(template: Any, places: dict[str, Any]) -> Any:
    text = json.dumps(template)
    for name, value in places.items():
        text = text.replace(f'"#{name}"', str(value))
        text = text.replace(f"<{name}>", str(value))
    return json.loads(text)


def till_with(folder: Path, conf: dict[str, Any], **options: Any) -> Till:
    name = f"n{uuid4().hex}"
    return Till(str(folder), "", conf | {"task_default_queue": name}, namespace=name, **options)


TLS = {"ssl_ca_certs": "<ca>", "ssl_cert_reqs": 2}
GUARD = {"master_name": "m", "sentinel_kwargs": {"ssl": True, "password": "watch", **TLS}}
BROKERS: dict[str, dict[str, Any]] = {
    "a password": {"broker_url": "redis://<plain>/1", "broker_password": PASSWORD},
    "a user, a port and a database": {
        "broker_url": f"redis://{LOOPBACK}",
        "broker_user": "ada",
        "broker_password": "lovelace",
        "broker_port": "#plain_port",
        "broker_vhost": "2",
    },
    "the URL before the settings": {
        "broker_url": "redis://<pw><plain>/3",
        "broker_password": "wrong",
        "broker_port": "#nobody_port",
        "broker_vhost": "2",
    },
    "a write URL": {"broker_url": "redis://<nobody>", "broker_write_url": "redis://<pw><plain>/4"},
    "a bare host": {
        "broker_url": LOOPBACK,
        "broker_transport": "redis",
        "broker_port": "#plain_port",
        "broker_password": PASSWORD,
    },
    "options of kombu's": {"broker_url": "redis://<pw><plain>/5?login_method=PLAIN&heartbeat=9"},
    "a socket": {"broker_url": "redis+socket://<pw><socket>?virtual_host=6"},
    "a socket and a database": {"broker_url": "redis+socket://<pw><socket>", "broker_vhost": "7"},
    "TLS in the URL": {
        "broker_url": "rediss://<pw><secure>/1?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs=<ca>"
    },
    "TLS by an option alone": {"broker_url": "redis://<pw><secure>/1?ssl_ca_certs=<ca>"},
    "TLS with no check": {"broker_url": "rediss://<pw><secure>/1?ssl_cert_reqs=CERT_NONE"},
    "TLS in the settings": {"broker_url": "redis://<pw><secure>/2", "broker_use_ssl": TLS},
    "TLS through Sentinel": {
        "broker_url": ["sentinel://<nobody>/3", "sentinel://<guard>/3"],
        "broker_password": PASSWORD,
        "broker_use_ssl": TLS,
        "broker_transport_options": GUARD,
    },
    "TLS through a plain Sentinel": {
        "broker_url": "sentinel://<pw><open_guard>/4",
        "broker_use_ssl": TLS,
        "broker_transport_options": {"master_name": "m"},
    },
}
if kombu.VERSION[:2] >= (5, 6):
    BROKERS["a provider"] = {"broker_url": "redis://<plain>/9?credential_provider=<provider>"}


@pytest.mark.parametrize("form", BROKERS)
def test_the_store_is_in_the_database_that_celery_reaches(
    places: dict[str, Any], tmp_path: Path, form: str
) -> None:
    till = till_with(tmp_path, fill(BROKERS[form], places))
    run = till.sale.start(None)
    assert store_is_broker(till.app, None)
    with till.app.connection_for_write() as connection:
        celerys = connection.default_channel.client
        assert celerys.llen(till.app.conf.task_default_queue) == 1
        assert celerys.exists(till.shop._store.keys.run(run.id))


def test_a_credential_provider_is_asked_again_after_it_fails(
    places: dict[str, Any], tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    url = fill("redis://:wrong@<plain>/0?credential_provider=<provider>", places)
    monkeypatch.setattr(Credentials, "failures", 2)
    till = till_with(tmp_path, {"broker_url": "memory://"}, store=url)
    run = till.sale.start(None, key="k")
    assert Credentials.failures == 0
    assert Client(url, namespace=till.shop._namespace).find(key="k").id == run.id


def test_the_brokers_name_for_its_connections_is_used_and_its_timeouts_are_not(
    places: dict[str, Any], tmp_path: Path
) -> None:
    options = {"client_name": "till", "socket_timeout": 600}
    conf = {"broker_url": "redis://<pw><plain>", "broker_transport_options": options}
    store = till_with(tmp_path, fill(conf, places)).shop._store
    assert store.client.client_getname() == "till"
    assert store.client.connection_pool.connection_kwargs["socket_timeout"] == 3


@pytest.mark.parametrize(
    ("conf", "why"),
    [
        ({"broker_url": "rediss://<pw><secure>"}, "self.signed certificate"),
        ({"broker_url": "rediss://<pw><secure>", "broker_use_ssl": True}, "self.signed"),
        ({"broker_url": "redis://<pw><secure>", "broker_transport": "rediss"}, "self.signed"),
        ({"broker_url": "rediss://<pw>localhost:<secure_port>", "broker_use_ssl": TLS}, "mismatch"),
        (
            {
                "broker_url": "sentinel://<pw>localhost:<guard_port>",
                "broker_use_ssl": TLS,
                "broker_transport_options": GUARD,
            },
            "mismatch",
        ),
    ],
)
def test_certificates_and_names_are_checked_even_where_kombu_would_not(
    places: dict[str, Any], tmp_path: Path, conf: dict[str, Any], why: str
) -> None:
    with pytest.raises(StoreUnavailable, match=why):
        till_with(tmp_path, fill(conf, places)).shop._store.now()


@pytest.mark.parametrize(
    "url",
    [
        "rediss://<pw><secure>/1?ssl_ca_certs=<ca>",
        "rediss://<pw>localhost:<secure_port>?ssl_ca_certs=<ca>&ssl_check_hostname=false",
        "rediss://<pw><node>?ssl_ca_certs=<ca>",
        "sentinel://<pw><guard>/1?master_name=m&ssl_ca_certs=<ca>&sentinel_password=watch",
        "sentinel://<pw><open_guard>?master_name=m&ssl_ca_certs=<ca>&sentinel_ssl=false",
        "sentinel://<open_guard>?master_name=m&ssl=true&ssl_cert_reqs=none&sentinel_ssl=false"
        "&credential_provider=<provider>",
        "unix://ada:lovelace@<socket>?db=2",
    ],
)
def test_a_store_url_says_it_all(places: dict[str, Any], tmp_path: Path, url: str) -> None:
    till = till_with(tmp_path, {"broker_url": "memory://"}, store=fill(url, places))
    run = till.sale.start(None, key="k")
    assert Client(fill(url, places), namespace=till.shop._namespace).find(key="k").id == run.id


def test_a_store_that_repeats_the_brokers_url_has_its_tls(
    places: dict[str, Any], tmp_path: Path
) -> None:
    conf = fill(BROKERS["TLS through Sentinel"], places)
    till = till_with(tmp_path, conf, store=";".join(conf["broker_url"]))
    assert till.sale.start(None).summary().status == "running"


def test_too_few_sentinels_name_no_master(places: dict[str, Any], tmp_path: Path) -> None:
    conf = fill(BROKERS["TLS through Sentinel"], places)
    conf["broker_transport_options"]["min_other_sentinels"] = 5
    with pytest.raises(StoreUnavailable, match="No master found"):
        till_with(tmp_path, conf).shop._store.now()


def test_a_url_takes_celerys_prefix(places: dict[str, Any], tmp_path: Path) -> None:
    url = fill("redis://<pw><plain>/8", places)
    conf = {"broker_url": url, "broker_transport_options": {"global_keyprefix": "prod:"}}
    till = till_with(tmp_path, conf)
    run, name = till.sale.start(None, key="k"), till.shop._namespace
    assert Client(f"{url}?global_keyprefix=prod:", namespace=name).find(key="k").id == run.id
    assert Client(f"{url}?global_keyprefix=test:", namespace=name).find(key="k") is None
    for prefix in ("own:", ""):
        other = till_with(tmp_path, conf, store=f"{url}?global_keyprefix={prefix}")
        assert other.shop._store.keys.all.startswith(f"{prefix}sagas:")


@pytest.mark.parametrize(
    ("conf", "store", "same"),
    [
        ({"broker_url": "redis://<plain>"}, "redis://<plain>/0", True),
        ({"broker_url": "redis://<plain>", "broker_vhost": "2"}, "redis://<plain>/2", True),
        ({"broker_url": "redis://<plain>", "broker_vhost": "2"}, "redis://<plain>/0", False),
        ({"broker_url": "redis://<plain>/0"}, "redis://ada:x@<plain>/0", False),
        ({"broker_url": "redis://<plain>/0"}, "redis://<secure>/0", False),
        ({"broker_url": "redis://<plain>;redis://<secure>"}, "redis://<plain>", False),
        ({"broker_url": "redis+socket://<socket>?virtual_host=1"}, "unix://<socket>?db=1", True),
        ({"broker_url": "redis+socket://<socket>"}, "unix://<socket>2", False),
        ({"broker_url": "memory://"}, "redis://<plain>", False),
        # kombu passes over this option, and keeps its queues in database 0.
        ({"broker_url": "redis+socket://<socket>?db=1"}, None, False),
        (
            BROKERS["TLS through Sentinel"],
            "sentinel://<guard>/3;sentinel://<nobody>?master_name=m",
            True,
        ),
        (
            BROKERS["TLS through Sentinel"],
            "sentinel://<guard>/3;sentinel://<nobody>?master_name=x",
            False,
        ),
    ],
)
def test_the_direct_path_is_for_the_brokers_own_database_and_user(
    places: dict[str, Any], tmp_path: Path, conf: dict[str, Any], store: str | None, same: bool
) -> None:
    assert store_is_broker(till_with(tmp_path, fill(conf, places)).app, fill(store, places)) is same


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("redis://<nobody>?master_name=m", "master_name is for a URL that begins with sentinel"),
        ("rediss://<nobody>;redis://<nobody>", "each of its nodes must begin with rediss://"),
        ("rediss://<nobody>?ssl=false", "rediss:// means TLS"),
        ("rediss://<nobody>?ssl_check_hostname=flase", "takes true or false"),
        ("rediss://<nobody>?ssl_cert_reqs=maybe", "takes required, optional or none"),
        ("rediss://<nobody>?ssl_ca_cert=x", "ssl_ca_cert"),
        ("redis://<nobody>?credential_provider=tests.absent", "can't be imported"),
        ("redis://<nobody>?credential_provider=json.loads", "must name a subclass"),
        ("sentinel://<nobody>?master_name=m&sentinel_colour=red", "colour"),
        ("unix://<socket>?virtual_host=first", "the database must be a number"),
    ],
)
def test_a_bad_url_says_what_is_wrong(places: dict[str, Any], url: str, why: str) -> None:
    with pytest.raises(InvalidInput, match=why):
        RedisStore(fill(url, places), "n")


@pytest.mark.parametrize(
    "conf",
    [
        {"broker_url": f"redis://:{PASSWORD}/x@<nobody>"},
        {"broker_url": f"redis://:{PASSWORD};x@<nobody>"},
        {"broker_url": f"redis://<nobody>?password={PASSWORD}"},
        {"broker_url": "redis://<pw><nobody>;redis://<pw><nobody>"},
        {"broker_url": "redis://<plain>", "broker_user": "ada", "broker_password": PASSWORD},
        {
            "broker_url": "sentinel://<pw><nobody>",
            "broker_transport_options": GUARD | {"sentinel_kwargs": {"password": PASSWORD}},
        },
    ],
)
def test_no_error_shows_the_brokers_password(
    places: dict[str, Any], tmp_path: Path, conf: dict[str, Any]
) -> None:
    with pytest.raises((InvalidInput, InvalidPlan, StoreUnavailable)) as caught:
        till_with(tmp_path, fill(conf, places)).shop._store.now()
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
