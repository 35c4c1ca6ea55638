from __future__ import annotations

import codecs
import json
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from moecarlo._errors import InputError, ProgramError
from moecarlo._result import Result

ERROR_MARK = "moecarlo: error: "


def _program() -> str:
    found = shutil.which(os.environ.get("MOECARLO_PROGRAM", "moecarlo"))
    if found is None:
        raise ProgramError("the moecarlo program was not found: put it on PATH, or set MOECARLO_PROGRAM to its path")
    return found


def _text(value: Any) -> str:
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(_text(item) for item in value)
    return str(value)


def _call(command: str, files: Iterable[Any], keys: dict[str, Any], quiet: bool) -> bytes:
    """Returns the program's output. Its progress and notes go to sys.stderr as they come, so a notebook shows them."""
    words = [_program(), command]
    for key, value in keys.items():
        if key in ("force", "dry_run"):
            words += [f"--{key}"] if value else []
        elif value is not None:
            words += [f"--{key}={text}"] if (text := _text(value)) else [f"--{key}", ""]
    words += [os.path.join(".", file) if _text(file).startswith("-") else _text(file) for file in files]
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    said = ""
    with tempfile.TemporaryFile() as output, subprocess.Popen(words, stdout=output, stderr=subprocess.PIPE) as process:
        try:
            while process.stderr is not None and (piece := os.read(process.stderr.fileno(), 65536)):
                shown = len(said)
                said += decoder.decode(piece)
                if not quiet:
                    print(said.partition(ERROR_MARK)[0][shown:], end="", file=sys.stderr, flush=True)
        except BaseException:
            process.terminate()
            raise
        status = process.wait()
        if status != 0:
            message = said.partition(ERROR_MARK)[2].strip() or f"moecarlo {command} ended with status {status}"
            raise (InputError if status == 2 else ProgramError)(message)
        output.seek(0)
        return output.read()


def run(
    sweep: str | os.PathLike[str] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    **keys: Any,
) -> Result:
    """Runs `moecarlo run` and opens its result.

    Keys and options have their usual names, and a list makes an axis. Without `output`, the file is a temporary one
    that lasts as long as the result. `quiet` hides the progress bar and the notes.
    """
    if keys.get("dry_run"):
        raise InputError('a dry run has no result to open; use table("run", dry_run=True, ...)')
    folder = tempfile.mkdtemp(prefix="moecarlo-") if output is None else None
    path = Path(folder, "result.h5") if folder is not None else Path(_text(output))
    try:
        options = {"output": path, "progress": "never" if quiet else "always"}
        _call("run", [] if sweep is None else [sweep], keys | options, quiet)
        result = Result(path)
    except BaseException:
        if folder is not None:
            shutil.rmtree(folder)
        raise
    if folder is not None:
        weakref.finalize(result, shutil.rmtree, folder, ignore_errors=True)
    return result


def table(command: str, *files: str | os.PathLike[str], quiet: bool = False, **keys: Any) -> pd.DataFrame:
    """The rows that any other command prints, such as `table("explain", model="deepseek-v3", ep=32, ...)`."""
    rows = json.loads(_call(command, files, keys | {"format": "json"}, quiet))
    return pd.DataFrame([{key: float("nan") if value is None else value for key, value in row.items()} for row in rows])
