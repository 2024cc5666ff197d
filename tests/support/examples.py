"""The manual's examples, and running Python code that imports the checkout's package."""

import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from support.build import BUILD, ROOT


def example(name: str) -> str:
    """The block of code under `<!-- example: NAME -->` in docs/."""
    pattern = rf"<!-- example: {re.escape(name)} -->\n```\w+\n(.*?)^```"
    text = "\n".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
    (code,) = re.findall(pattern, text, re.DOTALL | re.MULTILINE)
    return str(code)


def with_package(env: Mapping[str, str]) -> dict[str, str]:
    """`env`, for a Python that imports client/python and uses the build folder."""
    path = ":".join(filter(None, [str(ROOT / "client/python"), env.get("PYTHONPATH")]))
    return {**env, "PYTHONPATH": path, "CUBIND_BUILD_DIR": str(BUILD)}


def run(*command: object, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """What the command prints. Raises, with all its output, if it fails."""
    words = [str(word) for word in command]
    done = subprocess.run(words, env=env, cwd=cwd, capture_output=True, text=True, timeout=300)
    if done.returncode != 0:
        raise AssertionError(f"{words} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def run_python(code: str, env: Mapping[str, str], cwd: Path | None = None) -> str:
    return run(sys.executable, "-c", code, env=with_package(env), cwd=cwd)
