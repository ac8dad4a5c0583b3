"""Record what a release stores, with SQLite and with PostgreSQL: `python -m tests.formats COMMIT`.

Do this for each release that changes a stored format, and commit the fixtures.
"""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import click

from saga_workers.processes import clean_env

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
MADE_AT = datetime(2020, 1, 1, tzinfo=UTC)


def git(*words):
    done = subprocess.run(["git", *words], cwd=ROOT, capture_output=True)
    if done.returncode:
        raise click.ClickException(f"git {' '.join(words)}: {done.stderr.decode().strip()}")
    return done.stdout


def record(commit, database, fixture, new_scenes=False):
    """With no commit, it records the working tree."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        # The recorder reaches into the library, so it comes from the same commit.
        if commit:
            packed = io.BytesIO(git("archive", commit, "sagas", "tests"))
            with tarfile.open(fileobj=packed) as archive:
                archive.extractall(copy, filter="data")
        for name in () if commit else ("sagas", "tests"):
            shutil.copytree(ROOT / name, copy / name)
        if new_scenes:
            unwanted = shutil.ignore_patterns("stored", "__pycache__")
            shutil.copytree(HERE, copy / "tests" / "formats", ignore=unwanted, dirs_exist_ok=True)
        back = round((time.time() - MADE_AT.timestamp()) * 1000)
        env = clean_env() | {"DEPOT_BACK_MS": str(back), "PYTHONPATH": os.fspath(copy)}
        command = [sys.executable, "-m", "tests.formats.record", database]
        if subprocess.run(command, cwd=copy, env=env).returncode:
            raise click.ClickException(f"the code of {commit} did not get through the scenes.")
        shutil.copytree(copy / "fixture", fixture)


@click.command(help=__doc__)
@click.argument("commit", default="HEAD")
@click.option("--new-scenes", is_flag=True, help="Play the working tree's scenes, not COMMIT's.")
def main(commit, new_scenes):
    name = git("rev-parse", "--short=7", "--verify", f"{commit}^{{commit}}").decode().strip()
    for database in ("sqlite", "postgresql"):
        fixture = HERE / "stored" / f"{name}-{database}"
        if fixture.exists():
            click.echo(f"{fixture} exists, and a fixture never changes.")
        else:
            record(name, database, fixture, new_scenes)
            click.echo(fixture)


if __name__ == "__main__":
    main()
