"""Opens, runs and plots moecarlo's results. Every number comes from a result file or from the program."""

from moecarlo._program import InputError, ProgramError, run, table
from moecarlo._result import Result, open

__all__ = ["InputError", "ProgramError", "Result", "open", "run", "table"]
