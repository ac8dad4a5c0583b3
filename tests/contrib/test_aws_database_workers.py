"""The AWS and database steps on a prefork worker, whose processes are killed after each effect."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from celery import Celery

from sagas import Client
from sagas.store.redis.local import LocalRedis
from tests.api.processes import PATIENCE, eventually, worker
from tests.contrib.aws_server import AwsServer
from tests.contrib.database_cases import onlooker_at


@pytest.fixture(scope="module")
def cloud(_postgres, tmp_path_factory):
    _postgres.start()
    folder, url = tmp_path_factory.mktemp("cloud"), _postgres.database()
    onlooker = onlooker_at(url)

    def sql(text):
        with onlooker.begin() as tx:
            result = tx.exec_driver_sql(text)
            return result.all() if result.returns_rows else None

    for table in ("members", "guests"):
        sql(f"CREATE TABLE {table} (id SERIAL PRIMARY KEY, session INT DEFAULT pg_backend_pid())")
    with ExitStack() as stack:
        stack.callback(onlooker.dispose)
        aws, store = stack.enter_context(AwsServer()), stack.enter_context(LocalRedis(folder))
        env = {"FOLDER": str(folder), "DATABASE": url, "AWS": aws.url, "STORE": store.url}
        env = {f"CLOUD_{name}": value for name, value in env.items()}
        stack.enter_context(
            worker(folder / "log", "tests.contrib.aws_database_app", "-c", "1", **env)
        )
        client = Client(store.url)
        app = stack.enter_context(Celery(broker=store.url, set_as_current=False))

        def run(*deaths, passes, after=lambda request: None):
            sql("TRUNCATE members, guests RESTART IDENTITY")
            made.bucket, made.queue, (topic, made.subscriber) = (
                aws.bucket(),
                aws.queue(),
                aws.topic(True),
            )
            aws.s3.put_object(Bucket=made.bucket, Key="old", Body=b"old")
            aws.reset()
            aws.after = after
            for death in deaths:
                (folder / f"die-{death}").touch()
            given = {"bucket": made.bucket, "topic": topic, "url": made.queue, "passes": passes}
            app.send_task("start", [given])
            report = eventually(lambda: client.find(key=made.bucket)).wait(PATIENCE)
            assert list(folder.glob("die-*")) == [], (folder / "log").read_text()
            return report

        made = SimpleNamespace(aws=aws, sql=sql, run=run, folder=folder)
        yield made


def writes(cloud):
    return [(each.action, each.path.rpartition("/")[2]) for each in cloud.aws.writes]


def test_each_step_takes_effect_once(cloud):
    steps = ("PutObject", "DeleteObject", "sqlalchemy-insert", "django-insert", "Publish")
    report = cloud.run(*steps, "SendMessage", passes=True)
    # Nothing can tell whether a standard queue got its message, so a person is asked.
    assert (report.reason.code, report.unknown) == ("unknown_outcome", ["sqs.send"])
    assert writes(cloud)[:2] == [("PUT", "new"), ("DELETE", "old")]
    assert [action for action, _ in writes(cloud)[2:]] == ["Publish", "Publish", "SendMessage"]
    assert cloud.aws.waiting(cloud.subscriber) == cloud.aws.waiting(cloud.queue) == 1
    rows = cloud.sql("TABLE members") + cloud.sql("TABLE guests")
    assert [row.id for row in rows] == [1, 1]
    inherited = (cloud.folder / "parents-sessions").read_text().split()
    assert not {str(row.session) for row in rows} & set(inherited)


def test_each_undo_takes_effect_once(cloud):
    # The steps' own requests of these two kinds come first, so the server asks for those deaths.
    def after(request):
        if (request.method, request.path[-3:]) in [("PUT", "old"), ("DELETE", "new")]:
            (cloud.folder / f"die-{request.method.title()}Object").touch()

    report = cloud.run("sqlalchemy-delete", "django-delete", passes=False, after=after)
    assert report.status == "compensated"
    assert writes(cloud) == [("PUT", "new"), ("DELETE", "old"), ("PUT", "old"), ("DELETE", "new")]
    assert cloud.aws.object(cloud.bucket, "old")["Body"] == b"old"
    assert cloud.sql("TABLE members") == cloud.sql("TABLE guests") == []
