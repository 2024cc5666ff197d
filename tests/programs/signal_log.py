"""Prints its pid, and then the number of each signal that it gets, until SIGUSR2."""

import os
import signal
import sys

COUNTED = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR2, signal.SIGRTMIN}

if "--own-group" in sys.argv:
    os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, COUNTED)
print(os.getpid(), flush=True)
while (number := signal.sigwait(COUNTED)) != signal.SIGUSR2:
    print(int(number), flush=True)
