"""A spout that emits the lines of a file, and again each line that fails.

It keeps its place only in memory, so after a crash it starts from the top and lines count twice.
"""

import itertools
from collections.abc import Iterator

from multilang import emit, messages, send, shake_hands


def read_lines(path: str, rounds: int) -> Iterator[str]:
    for _ in range(rounds) if rounds else itertools.count():
        with open(path, encoding="utf-8", errors="replace") as file:
            first_line = file.readline()
            if not first_line:
                # Further rounds of an empty file would never yield a line.
                return
            yield first_line
            yield from file


configuration = shake_hands()
lines = enumerate(read_lines(configuration["words.file"], configuration["words.rounds"]))
pending: dict[int, str] = {}

for message in messages():
    if message["command"] == "next":
        if numbered := next(lines, None):
            number, line = numbered
            pending[number] = line
            emit(line, id=number)
        elif not pending:
            # An exit with status 0 ends the input, and with it the run.
            break
    elif message["command"] == "ack":
        del pending[message["id"]]
    elif message["command"] == "fail":
        emit(pending[message["id"]], id=message["id"])
    send(command="sync")
