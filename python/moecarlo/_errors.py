class ProgramError(RuntimeError):
    """The program failed, or could not be found."""


class InputError(ProgramError, ValueError):
    """A key or a file was refused."""
