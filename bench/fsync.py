"""Prints the median time, in milliseconds, to write one page over and sync it.

Usage: fsync.py FOLDER COUNT
"""

import os
import sys
import tempfile
import time
from statistics import median

PAGE_BYTES = 4096


def write_and_sync(descriptor: int, number: int) -> float:
    page = os.urandom(PAGE_BYTES)
    started = time.perf_counter()
    os.pwrite(descriptor, page, number * PAGE_BYTES)
    os.fsync(descriptor)
    return time.perf_counter() - started


with tempfile.TemporaryFile(dir=sys.argv[1]) as file:
    # The second round is the one that counts: like a log in use, the file no longer grows.
    for _ in range(2):
        times = [write_and_sync(file.fileno(), n) for n in range(int(sys.argv[2]))]
print(median(times) * 1000)
