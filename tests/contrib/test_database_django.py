import os
import subprocess
import sys


def test_the_cases_pass_on_django(pytestconfig, request, patience):
    env = dict(os.environ)
    if "postgres" not in pytestconfig.getoption("without"):
        env["POSTGRES_URL"] = request.getfixturevalue("postgres").database()
    command = [sys.executable, "-m", "pytest", "tests/contrib/django_cases.py", "-q", "--tb=short"]
    command += ["-p", "no:cacheprovider", "--show-capture=no"]
    command += ["--soak"] * (patience is None)
    done = subprocess.run(
        command, cwd=pytestconfig.rootpath, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
