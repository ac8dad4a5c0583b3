"""The worker forks a pool process while its keeper is at work."""

import subprocess
import sys

# In a process of its own, since a hook on forks can't be removed.
SCRIPT = """
import os, threading
from types import SimpleNamespace
from sagas.engine import forks
from sagas.engine.keeper import Keeper

forks._LONGEST_WAIT_SECONDS = 60
lock, inside, forking, stop = threading.Lock(), *(threading.Event() for _ in range(3))

class Busy(Keeper):
    def keep_timers(self):
        with lock:
            inside.set()
            forking.wait()
            stop.wait(0.2)
        return True

os.register_at_fork(before=forking.set)
keeper = Busy(SimpleNamespace(transport=None, lease=1000))
threading.Thread(target=keeper.run, args=(stop,), daemon=True).start()
inside.wait()
if not (pid := os.fork()):
    os._exit(lock.locked())
print("locked" if os.waitpid(pid, 0)[1] else "free")
inside.clear()
inside.wait()
"""


def test_a_forked_process_inherits_no_lock_from_the_keeper_which_then_goes_on():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, b"free\n")
