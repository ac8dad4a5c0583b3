import shutil
from pathlib import Path

from tests.docs.conftest import ROOT, reader  # noqa: F401


def test_the_page_on_toolkits_does_what_it_says(reader):  # noqa: F811
    shutil.copy(Path(__file__).with_name("models.py"), reader.folder)
    reader.env["PYTHONPATH"] = str(ROOT)
    reader.save("store.py", "docs/steps.md")
    reader.save("sales.py", "docs/toolkit.md")
    reader.start_worker("store", "solo")
    reader.run("python sales.py")
    assert reader.ledger() == [*["reserve kettle", "charge 180"] * 3, "charge 180"]
