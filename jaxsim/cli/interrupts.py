"""Makes Ctrl-C end a command even while compiled code runs, which Python can't interrupt."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from jaxsim.parsers import writing

_GRACE_SECONDS = 3.0


@contextmanager
def handling_interrupts() -> Iterator[None]:
    """End the process if Python hasn't raised ``KeyboardInterrupt`` soon after Ctrl-C."""
    has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not has_default_handler or threading.current_thread() is not threading.main_thread():
        yield
        return
    handled = threading.Event()

    def interrupt(*_: object) -> None:
        handled.set()
        raise KeyboardInterrupt

    def watch() -> None:
        with receiver:
            while signals := receiver.recv(64):
                if (
                    signal.SIGINT in signals
                    and not handled.wait(_GRACE_SECONDS)
                    and not is_deferred()
                ):
                    for partial in list(writing.unfinished):
                        partial.unlink(missing_ok=True)
                    print("\nInterrupted.", file=sys.stderr, flush=True)
                    os._exit(130)
                handled.clear()

    def is_deferred() -> bool:
        """Return whether another handler is deferring Ctrl-C, as while files are replaced."""
        return signal.getsignal(signal.SIGINT) is not interrupt

    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, interrupt)
    before = signal.set_wakeup_fd(sender.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sender.close()
