"""Runs a command as systemd's RestrictSUIDSGID does: a chmod with the set-group-ID bit fails."""

import ctypes
import errno
import os
import stat
import sys

ALLOW, ERRNO, MASKED_EQUAL = 0x7FFF0000, 0x00050000, 7


class Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
for name, argument in ((b"chmod", 1), (b"fchmod", 1), (b"fchmodat", 2)):
    has_bit = Comparison(argument, MASKED_EQUAL, stat.S_ISGID, stat.S_ISGID)
    call = seccomp.seccomp_syscall_resolve_name(name)
    seccomp.seccomp_rule_add_array(rules, ERRNO | errno.EPERM, call, 1, ctypes.byref(has_bit))
if seccomp.seccomp_load(rules) != 0:
    sys.exit("cannot load the seccomp filter")
os.execvp(sys.argv[1], sys.argv[1:])
