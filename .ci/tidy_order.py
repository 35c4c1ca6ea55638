"""Prints the sources of a finished build, those that will take clang-tidy longest first.

A long one that starts last leaves the other cores idle. The size of its object file stands in for its time.
"""

import json
import shlex
import sys
from pathlib import Path


def object_size(entry: dict[str, str]) -> int:
    words = shlex.split(entry["command"])
    return Path(entry["directory"], words[words.index("-o") + 1]).stat().st_size


if __name__ == "__main__":
    entries = json.loads(Path(sys.argv[1]).read_text())
    for entry in sorted(entries, key=object_size, reverse=True):
        print(entry["file"])
