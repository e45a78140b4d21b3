"""Stops a piece of work dead at one of its file operations."""

import itertools
import os
import sys


def is_killed_at(moment, work):
    child = os.fork()
    if not child:
        operations = itertools.count()
        changes = ("open", "os.rename", "os.mkdir", "os.remove")
        sys.addaudithook(lambda event, _: event in changes and next(operations) == moment and os._exit(9))
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9
