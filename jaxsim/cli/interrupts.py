"""Makes Ctrl-C end a command even while compiled code runs, which Python can't interrupt."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from jaxsim.parsers import writing

_PATIENCE = 3.0  # seconds


@contextmanager
def answering_interrupts() -> Iterator[None]:
    """If Python hasn't raised ``KeyboardInterrupt`` soon after Ctrl-C, the process ends."""
    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not is_usual or threading.current_thread() is not threading.main_thread():
        yield
        return
    heard = threading.Event()

    def interrupt(*_: object) -> None:
        heard.set()
        raise KeyboardInterrupt

    def watch() -> None:
        with receiver:
            while numbers := receiver.recv(64):
                if signal.SIGINT in numbers and not heard.wait(_PATIENCE) and not _is_replacing():
                    for partial in list(writing.unfinished):
                        partial.unlink(missing_ok=True)
                    print("\nInterrupted.", file=sys.stderr, flush=True)
                    os._exit(130)
                heard.clear()

    def _is_replacing() -> bool:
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
