"""Lets gRPC stubs generated from proto/cubind/v1 be imported beside this package.

protoc writes them to `cubind/v1` under its output folder. The package `cubind` would hide that
folder, so this subpackage searches for one under each entry of `sys.path`.
"""

import os
import sys

__path__ = [*__path__, *(os.path.abspath(os.path.join(root, "cubind/v1")) for root in sys.path)]
