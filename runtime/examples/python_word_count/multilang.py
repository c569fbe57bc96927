"""As much of Storm's multi-language protocol as this example needs.

A real project would use pystorm, streamparse or Storm's own storm.py, which do the same.
"""

import json
import os
import sys
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]


def send(**message: object) -> None:
    print(json.dumps(message), "end", sep="\n", flush=True)


def messages() -> Iterator[Message]:
    """Yields the runtime's messages, until it closes standard input."""
    lines: list[bytes] = []
    for line in sys.stdin.buffer:
        if line == b"end\n":
            yield json.loads(b"".join(lines))
            lines.clear()
        else:
            lines.append(line)


def shake_hands() -> Message:
    """Answers the first message, and returns the configuration in it."""
    configuration: Message = next(messages())["conf"]
    send(pid=os.getpid())
    return configuration


def tuples() -> Iterator[Message]:
    """Yields a bolt's inputs and ticks, and acks each when the next is asked for."""
    for message in messages():
        if message["stream"] == "__heartbeat":
            send(command="sync")
        else:
            yield message
            send(command="ack", id=message["id"])


def emit(*values: object, **options: object) -> None:
    """Emits a tuple. A spout may give its `id`, and a bolt its `anchors`."""
    send(command="emit", tuple=values, need_task_ids=False, **options)
