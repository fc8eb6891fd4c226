"""How our modules in Python write to the recorder. `script_pipe.rs` has the format."""

from __future__ import annotations

import os
import sys
import time
from _thread import get_ident

PATH = os.environ.get("CDP_TRACE_PIPE", "")
# The kernel does not mix a write of up to this size with another process's.
MAX_WRITE_BYTES = int(os.environ.get("CDP_TRACE_PIPE_BYTES", "512"))
PIECE_LENGTH = 110


class Real:
    """Tests replace these with fakes, in every module that has them by name."""

    open = staticmethod(os.open)
    write = staticmethod(os.write)
    close = staticmethod(os.close)
    getpid = staticmethod(os.getpid)
    sleep = staticmethod(time.sleep)
    # On every system this is the recorder's clock.
    now_ns = staticmethod(time.perf_counter_ns)
    if sys.platform != "win32":
        set_blocking = staticmethod(os.set_blocking)


if sys.platform == "win32":
    MAX_ATTEMPTS = 100
    # Each opening is a pipe of its own, and nothing would keep those in order.
    kept_open: list[int] = []

    def write(writes: list[bytes], may_wait: bool) -> None:
        for attempt in range(1, MAX_ATTEMPTS + 1):
            if kept_open:
                break
            try:
                kept_open.append(Real.open(PATH, os.O_WRONLY | os.O_BINARY))
            except OSError as error:
                # It is busy for a moment if very many processes open it together.
                if isinstance(error, FileNotFoundError) or attempt == MAX_ATTEMPTS:
                    raise
                Real.sleep(0.005)
        Real.write(kept_open[0], b"".join(writes))

else:

    def write(writes: list[bytes], may_wait: bool) -> None:
        """The pipe is opened each time, since a program may close descriptors that it does not know."""
        pipe = Real.open(PATH, os.O_WRONLY | os.O_NONBLOCK)
        try:
            if may_wait:
                Real.set_blocking(pipe, True)
            for data in writes:
                Real.write(pipe, data)
        finally:
            Real.close(pipe)


def tell(line: str, may_wait: bool = False) -> bool:
    """Returns False if the recorder has gone, or has no room."""
    lines = [line]
    if len(line.encode(errors="replace")) >= MAX_WRITE_BYTES:
        writer = f"{Real.getpid()}.{get_ident()}"
        starts = range(0, len(line), PIECE_LENGTH)
        lines = [f"+{writer} {line[start : start + PIECE_LENGTH]}" for start in starts]
        lines.append(f"={writer}")
    try:
        write([f"{it}\n".encode(errors="replace") for it in lines], may_wait)
    except OSError:
        return False
    return True
