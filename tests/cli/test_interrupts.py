import subprocess
import sys

SCRIPT = """
import signal, time
from mcstudy.cli.interrupts import raise_on_signals

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

raise_on_signals()
try:
    Finalized()
    for _ in range(3000):
        time.sleep(0.01)
except KeyboardInterrupt as interrupt:
    print(int(interrupt.args[0]))
"""


def test_a_signal_that_arrives_inside_a_finalizer_is_not_lost():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("15\n", "")
