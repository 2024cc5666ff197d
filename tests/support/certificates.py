"""Throw-away certificate authorities, made with the openssl program."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path


def _make(folder: Path, name: str, *flags: object) -> Identity:
    made = Identity(folder / f"{name}.crt", folder / f"{name}.key")
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-days", "2", "-subj", f"/CN={name}"]
    command += map(str, ("-out", made.cert, "-keyout", made.key, *flags))
    subprocess.run(command, check=True, capture_output=True)
    return made


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._own = _make(folder, f"{folder.name}-authority")
        self.cert = self._own.cert

    def issue(self, name: str, alternative_names: str = "") -> Identity:
        """`alternative_names` is such as `DNS:localhost,IP:127.0.0.1`."""
        flags = ["-CA", self.cert, "-CAkey", self._own.key, "-addext", "basicConstraints=CA:FALSE"]
        if alternative_names:
            flags += ["-addext", f"subjectAltName={alternative_names}"]
        return _make(self.cert.parent, name, *flags)
