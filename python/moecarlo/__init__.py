"""Opens, runs and plots moecarlo's results. Every number comes from a result file or from the program."""

from moecarlo._errors import InputError, ProgramError
from moecarlo._program import run, table
from moecarlo._result import Result, open

__all__ = ["InputError", "ProgramError", "Result", "open", "run", "table"]
