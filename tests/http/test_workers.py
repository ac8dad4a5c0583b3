import pytest

from sagas.store.redis.local import LocalRedis
from tests.api.processes import PATIENCE, eventually, worker
from tests.http.service import answer, endless
from tests.http.users import Users
from tests.support.spawned import pool_flags


@pytest.mark.parametrize("pool", ["prefork", "spawn", "threads", "gevent", "solo", "sagas"])
def test_a_worker_restores_a_user_and_ends_a_reply_that_drips(service, tmp_path, pool):
    service.script("/audit", answer(422))
    service.script("/notify", endless(b"HTTP/1.1 200 OK\r\n\r\n"))
    log, options = tmp_path / "worker.log", (*pool_flags(pool), "-c", "2", "-l", "DEBUG")
    with LocalRedis(tmp_path) as store:
        users = Users(store.url, service.url)
        env = {"USERS_STORE": store.url, "USERS_URL": service.url, "USERS_TOKEN": "s3cr3t"}
        with worker(log, "tests.http.users", *options, **env):
            run = users.offboard.start("u-7")
            assert run.wait(PATIENCE).status == "compensated"
            dripped = users.announce.start(0).wait(PATIENCE)
            # It is logged after the report that ends the wait, and the worker is killed next.
            eventually(lambda: "passed its timeout" in log.read_text())
        journal = repr(list(run.journal()))
    assert service.ledger == ["/delete_user", "/restore_user"]
    [undo] = service.to("/restore_user")
    assert (undo.body, undo.key[:5]) == ({"user_id": "u-7"}, "undo-")
    assert undo.headers["Authorization"] == "Bearer s3cr3t"
    assert 'compensation dispatched: delete_user.undo args={"user_id":"u-7"}' in log.read_text()
    assert "s3cr3t" not in log.read_text() + journal
    assert (dripped.reason.code, dripped.unknown) == ("unknown_outcome", ["notify"])
