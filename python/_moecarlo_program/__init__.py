"""Starts the program that a wheel holds in this folder. It is a package apart, so as not to wait for pandas to load."""

import os
import signal
import sys


def main() -> None:
    os.environ.setdefault("MOECARLO_PYTHON", sys.executable)  # which draws reports
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that
    program = os.path.join(os.path.dirname(__file__), "moecarlo")
    os.execv(program, ["moecarlo", *sys.argv[1:]])
