"""Launches against the stand-in driver, for support.launches. Its one argument is a pickle file."""

import ctypes
import json
import pickle
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy

import cubind
from support import stand_ins

exports = []


def interface(address, shape=(4,), typestr="<f4", read_only=False, **more):
    described = {"data": (address, read_only), "shape": shape, "typestr": typestr, "version": 3}
    return SimpleNamespace(__cuda_array_interface__=described | more)


class DLPack:
    """Claims to be on a GPU. The capsules are NumPy's, so they are a real producer's."""

    def __init__(self, array, device=(2, 0), **forced):
        self.array, self.device, self.forced = array, device, forced

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream, **how):
        exports.append({"call": "export", "stream": stream, "address": self.array.ctypes.data})
        return self.array.__dlpack__(**how | self.forced)


class OldDLPack(DLPack):
    def __dlpack__(self, stream):
        return super().__dlpack__(stream=stream)


def both(**fields):
    array = DLPack(numpy.zeros(4))
    array.__cuda_array_interface__ = interface(64, **fields).__cuda_array_interface__
    return array


result, name, sizes, reported, calls = pickle.loads(Path(sys.argv[1]).read_bytes())
driver = stand_ins.Driver()
driver.set_kernel(result.lowered_names.get(name, name), sizes, reported)
stand_ins.install_frameworks()
warnings.simplefilter("error")
names = {**globals(), **vars(stand_ins), "ctypes": ctypes, "k": result.kernel(name)}
for call in calls:
    try:
        value = eval(call, names)
        print(json.dumps(exports + driver.take_calls() if value is None else value))
    except (TypeError, cubind.Error, Warning) as error:
        assert "launch" not in [made["call"] for made in driver.take_calls()]
        print(json.dumps(f"{type(error).__name__}: {error}"))
    exports.clear()
