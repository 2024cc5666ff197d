"""The daemon's and the library's messages name `cubin`'s flags. This names Python's keywords."""

from __future__ import annotations

import re

# The daemon's own flags, such as --max-queue, are the same for every client and stay.
_REWORDINGS = {
    r"--engine[ =](nvrtc|nvcc|ptxas)\b": r'engine="\1"',
    r"--format[ =](cubin|ptx|ltoir|fatbin)\b": r'format="\1"',
    r"use the format cubin or fatbin": 'use format="cubin" or format="fatbin"',
    r"use the format fatbin": 'use format="fatbin"',
    r"`cubin compile --arch (\w+) --driver ([\d.]+)`": r'arch="\1", driver="\2"',
    r"`cubin compile --(arch|driver) ([\w.]+)`": r'\1="\2"',
    r"--arch[ =](sm_\w+)": r'arch="\1"',
    r"--(arch|driver|format)(?![\w=-])": r"\1=",
    r"set Target::arch": 'pass arch=, such as arch="sm_90"',
    r"--allow-read PATH": "Client(allow_read=[...])",
    r"its name with `cubin inspect`": "its name in Result.kernels",
    r"name the output with cubin's own -o, before --": "leave it out, and save Result.image",
    r"--link FILE": 'link=[LinkInput("object", name, path)]',
    r"--link cudadevrt": 'link=[LinkInput("library", "cudadevrt")]',
    r"; use --depfile": "; leave it out",
    # Python takes its credentials from the environment.
    r"--[a-z-]+ or (CUBIND_[A-Z_]+)": r"\1",
    r"--server-ca\b": "CUBIND_SERVER_CA",
    r"--server-name\b": "CUBIND_SERVER_NAME",
}

# A message puts the user's own text, such as an option, in single quotes.
_QUOTED = r"((?<!\w)'(?:[^'\\]|\\.)*')"


def in_pythons_words(message: str) -> str:
    parts = re.split(_QUOTED, message)
    for pattern, replacement in _REWORDINGS.items():
        parts[::2] = [re.sub(pattern, replacement, part) for part in parts[::2]]
    return "".join(parts)
