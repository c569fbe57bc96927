"""Components on pystorm. The argument names the class to run."""

import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from pystorm import BatchingBolt, Bolt, ReliableSpout, TicklessBatchingBolt


def record(component: Any, kind: str, value: object) -> None:
    with (Path(component.storm_conf["results"]) / kind).open("a") as file:
        file.write(json.dumps(value) + "\n")


class Numbers(ReliableSpout):
    """Emits `count` numbers, and exits once all are acked."""

    max_fails = 100

    def initialize(self, conf: dict[str, Any], context: object) -> None:
        self.numbers = iter(range(conf["count"]))

    def next_tuple(self) -> None:
        if (number := next(self.numbers, None)) is not None:
            self.emit([number], tup_id=number)
        elif not self.unacked_tuples:
            sys.exit(0)

    def ack(self, tup_id: int) -> None:
        record(self, "acked", tup_id)
        super().ack(tup_id)

    def fail(self, tup_id: int) -> None:
        record(self, "failed", tup_id)
        super().fail(tup_id)


class Record(Bolt):
    def process(self, tup: Any) -> None:
        source = {"from": tup.component, "stream": tup.stream, "task": self.task_id}
        record(self, self.component_name, source | tup.values._asdict())


class RaiseOnce(Bolt):
    """Raises the first time that it sees each multiple of ten."""

    exit_on_exception = False

    def initialize(self, conf: object, context: object) -> None:
        self.seen: set[int] = set()

    def process(self, tup: Any) -> None:
        if tup.values.n % 10 == 0 and tup.values.n not in self.seen:
            self.seen.add(tup.values.n)
            raise ValueError(f"not {tup.values.n}")
        self.emit([tup.values.n])


class Sum(BatchingBolt):
    def group_key(self, tup: Any) -> int:
        return int(tup.values.n % 2)

    def process_batch(self, key: int, tups: list[Any]) -> None:
        self.emit([key, sum(tup.values.n for tup in tups), len(tups)])


class TicklessSum(TicklessBatchingBolt):
    secs_between_batches = 0.2
    group_key = Sum.group_key
    process_batch = Sum.process_batch


class Route(Bolt):
    """Sends odd numbers on a named stream, and even ones directly to a task."""

    def initialize(self, conf: object, context: dict[str, Any]) -> None:
        tasks = context["task->component"].items()
        self.even_tasks = sorted(int(task) for task, name in tasks if name == "even")

    def process(self, tup: Any) -> None:
        number = tup.values.n
        if number % 2:
            record(self, "targets", [number, self.emit([number], "odd", need_task_ids=True)])
        else:
            self.emit([number], "even", direct_task=self.even_tasks[number // 2 % 2])


class StallOnce(Bolt):
    """Waits to be killed at the number 50, unless a predecessor has."""

    def process(self, tup: Any) -> None:
        if tup.values.n == 50 and not (Path(self.storm_conf["results"]) / "stalled").exists():
            record(self, "stalled", os.getpid())
            signal.pause()
        self.emit([tup.values.n])


class Print(Bolt):
    def process(self, tup: Any) -> None:
        # With two arguments, an unbuffered Python would write them one at a time.
        print(f"got {tup.values.n}", flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
