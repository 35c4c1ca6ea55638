"""Opens, runs and plots moecarlo's results."""

from moecarlo._errors import InputError, ProgramError
from moecarlo._program import run, serve, size, table
from moecarlo._result import Result, open
from moecarlo._simulator import Simulator
from moecarlo._version import __version__

__all__ = ["InputError", "ProgramError", "Result", "Simulator", "__version__", "open", "run", "serve", "size", "table"]
