"""Restriction of a benchmark to one core."""

import os
import sys


def use_one_core() -> None:
    """Pin the process to one core and restart it, because libraries count cores as they load."""
    if hasattr(os, "sched_getaffinity") and len(cores := os.sched_getaffinity(0)) > 1:
        os.sched_setaffinity(0, [min(cores)])
        os.execv(sys.executable, sys.orig_argv)
