import boto3

from sagas.testing import Harness
from tests.contrib.aws_server import AwsServer
from tests.contrib.in_memory import blocks, run


def test_the_page_on_aws_does_what_it_says(monkeypatch):
    with AwsServer() as aws:
        monkeypatch.setattr(boto3, "client", aws.client)
        page, bucket, queue = run(blocks("aws.md")[0]), aws.bucket(), aws.queue()
        for html, indexer, status in [("1", queue, "completed"), ("2", queue + "x", "compensated")]:
            given = page["Page"](bucket=bucket, key="a.html", html=html, indexer=indexer)
            assert Harness(page["shop"]).run(page["publish"], given).status == status
            assert (aws.object(bucket, "a.html")["Body"], aws.waiting(queue)) == (b"1", 1)


def test_the_page_on_databases_does_what_it_says(monkeypatch, tmp_path):
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{tmp_path}/school.db")
    page = run(blocks("database-steps.md")[0])
    page["Base"].metadata.create_all(page["engine"])
    with page["engine"].begin() as tx:
        tx.exec_driver_sql("INSERT INTO courses VALUES ('latin', 2)")
    harness = Harness(page["shop"])
    statuses = [harness.run(page["enrol"], email).status for email in "aabc"]
    assert statuses == ["completed", "compensated", "completed", "compensated"]
    with page["engine"].connect() as tx:
        assert tx.exec_driver_sql("SELECT email FROM students").all() == [("a",), ("b",)]
        assert tx.exec_driver_sql("SELECT places FROM courses").scalar() == 0
