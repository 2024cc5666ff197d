"""Plain nvJitLink through ctypes."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import pytest

from support.toolkits import Toolkit

_INPUT_LTOIR = 3


def linker_of(toolkit: Toolkit) -> Path:
    """Skips the test if the toolkit has none."""
    found = sorted(toolkit.library.parent.glob("libnvJitLink.so.*"))
    return found[0] if found else pytest.skip("needs nvJitLink")


def link_ltoir(toolkit: Toolkit, ltoir: bytes, options: Sequence[str]) -> bytes:
    """The cubin for sm_90."""
    api, handle, size = ctypes.CDLL(str(linker_of(toolkit))), ctypes.c_void_p(), ctypes.c_size_t()
    words = [word.encode() for word in ("-arch=sm_90", "-lto", "-no-cache", *options)]
    array = (ctypes.c_char_p * len(words))(*words)
    assert api.nvJitLinkCreate(ctypes.byref(handle), len(words), array) == 0
    assert api.nvJitLinkAddData(handle, _INPUT_LTOIR, ltoir, ctypes.c_size_t(len(ltoir)), b"k") == 0
    assert api.nvJitLinkComplete(handle) == 0
    api.nvJitLinkGetLinkedCubinSize(handle, ctypes.byref(size))
    cubin = ctypes.create_string_buffer(size.value)
    api.nvJitLinkGetLinkedCubin(handle, cubin)
    api.nvJitLinkDestroy(ctypes.byref(handle))
    return cubin.raw
