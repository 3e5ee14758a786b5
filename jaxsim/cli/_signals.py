"""SIGTERM as Ctrl-C, and putting both off while results are written."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def _handling(handler: Callable[..., object], *numbers: int) -> Iterator[None]:
    # Only the main thread may set a handler, and no other receives a signal.
    own = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if own}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def terminating_as_interrupt() -> Iterator[None]:
    with _handling(signal.default_int_handler, signal.SIGTERM):
        yield


@contextmanager
def postponed(*, insistent: bool) -> Iterator[None]:
    """Raise `KeyboardInterrupt` only after the block, or if `insistent`, at a second signal."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        if insistent and len(received) > 1:
            raise KeyboardInterrupt

    with _handling(note, signal.SIGINT, signal.SIGTERM):
        yield
    if received:
        raise KeyboardInterrupt
