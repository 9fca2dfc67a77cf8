"""What a run on several processes needs besides Lightning's DDP."""

import atexit
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

PARENT, LIFELINE = "FLOWZOO_PARENT", "FLOWZOO_LIFELINE"

_fitting = threading.Event()


def is_child() -> bool:
    """Whether this process was started as a rank of another's flowzoo run."""
    return os.environ.get(PARENT, str(os.getpid())) != str(os.getpid())


@cache
def _lifeline() -> socket.socket:
    """It takes no data. The system resets its connections when this process ends."""
    server = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
    atexit.register(server.close)
    return server


def parent_variables() -> dict[str, str]:
    """For the processes that this one starts, of which a launcher may be the direct parent."""
    return {PARENT: str(os.getpid()), LIFELINE: str(_lifeline().getsockname()[1])}


@contextmanager
def tied_to_parent(starts_others: bool) -> Iterator[None]:
    """Ranks end with the process that started them, and do not wait for it for half an hour."""
    variables = parent_variables() if starts_others else {}
    if is_child():
        _watch_parent()
    os.environ.update(variables)
    _fitting.set()
    try:
        yield
    finally:
        _fitting.clear()
        for name in variables:
            del os.environ[name]


@cache
def _watch_parent() -> None:
    def watch(port: int) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), None) as line:
            line.recv(1)
        _fitting.wait()  # the rest of a script may run on
        os._exit(1)

    threading.Thread(target=watch, args=(int(os.environ[LIFELINE]),), daemon=True).start()


@contextmanager
def exiting_on_signals(unless: Callable[[], bool]) -> Iterator[None]:
    """Exit at once on SIGINT or SIGTERM, with the usual status.

    While the processes wait for each other in C++, Python runs no signal handler. But it still
    writes each signal's number to a socket, which a thread can read.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def listen() -> None:
        with reader:
            while number := reader.recv(1):
                if number[0] in (signal.SIGINT, signal.SIGTERM) and not unless():
                    os._exit(0 if is_child() else 128 + number[0])

    threading.Thread(target=listen, daemon=True).start()
    before = signal.set_wakeup_fd(writer.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        writer.close()
