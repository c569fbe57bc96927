"""Components on pystorm."""

import json
import os
import signal
from typing import Any

import pytest
from conftest import Runner, wait_until

WRAPPERS = "org.apache.storm.flux.wrappers"
Map = dict[str, Any]


def bolt(name: str, python_class: str, fields: list[str] | None = None, **keys: object) -> Map:
    command = ["python3", "on_pystorm.py", python_class]
    arguments = [command, fields] if fields else [command]
    java_class = f"{WRAPPERS}.bolts.FluxShellBolt"
    return {"id": name, "className": java_class, "constructorArgs": arguments, **keys}


def stream(source: str, target: str, kind: str = "SHUFFLE", **keys: object) -> Map:
    return {"from": source, "to": target, "grouping": {"type": kind, **keys}}


def start(runner: Runner, bolts: list[Map], streams: list[Map], *keys: str) -> None:
    """Starts a topology whose spout, `numbers`, emits 0 to 99."""
    spout = bolt("numbers", "Numbers", ["n"], className=f"{WRAPPERS}.spouts.FluxShellSpout")
    document = {"name": runner.name, "spouts": [spout], "bolts": bolts, "streams": streams}
    runner.start_document(json.dumps(document, indent=2), "count=100", "topology.workers=2", *keys)


def start_chain(runner: Runner, middle: Map, *keys: str) -> None:
    streams = [stream("numbers", middle["id"]), stream(middle["id"], "sink")]
    start(runner, [middle, bolt("sink", "Record")], streams, *keys)


def test_an_exception_fails_its_tuple_which_is_replayed_and_then_acked(runner: Runner) -> None:
    start_chain(runner, bolt("flaky", "RaiseOnce", ["n"]))
    assert runner.wait() == 0
    assert sorted(runner.records("failed")) == list(range(0, 100, 10))
    assert sorted(runner.records("acked")) == list(range(100))
    assert sorted(row["n"] for row in runner.records("sink")) == list(range(100))
    assert 'ERROR "flaky" task 1: Python ValueError raised' in runner.log()


@pytest.mark.parametrize("python_class", ["Sum", "TicklessSum"])
def test_batches_are_emitted_and_acked(runner: Runner, python_class: str) -> None:
    summer = bolt("sum", python_class, ["parity", "sum", "size"])
    start_chain(runner, summer, "topology.tick.tuple.freq.secs=0.1")
    assert runner.wait() == 0
    batches = runner.records("sink")
    sums = [sum(row["sum"] for row in batches if row["parity"] == parity) for parity in (0, 1)]
    assert sums == [2450, 2500]
    assert max(row["size"] for row in batches) > 1
    assert (len(runner.records("acked")), runner.records("failed")) == (100, [])


def test_named_and_direct_streams_reach_the_right_tasks(runner: Runner) -> None:
    methods = [{"name": "setNamedStream", "args": [name, [name]]} for name in ("odd", "even")]
    bolts = [
        bolt("route", "Route", configMethods=methods),
        bolt("even", "Record", parallelism=2),
        bolt("odd", "Record", parallelism=2),
    ]
    streams = [
        stream("numbers", "route"),
        stream("route", "even", "DIRECT", streamId="even"),
        stream("route", "odd", "FIELDS", streamId="odd", args=["odd"]),
    ]
    start(runner, bolts, streams)
    assert runner.wait() == 0
    even = sorted((row["even"], row["stream"], row["task"]) for row in runner.records("even"))
    assert even == [(number, "even", 1 + number // 2 % 2) for number in range(0, 100, 2)]
    odd = sorted([row["odd"], [row["task"]]] for row in runner.records("odd"))
    assert [number for number, _ in odd] == list(range(1, 100, 2))
    assert odd == runner.records("targets")


def test_a_child_that_is_killed_is_replaced_and_nothing_is_lost(runner: Runner) -> None:
    start_chain(runner, bolt("victim", "StallOnce", ["n"]))
    wait_until("the child has stalled", lambda: runner.records("stalled"))
    os.kill(runner.records("stalled")[0], signal.SIGKILL)
    assert runner.wait() == 0
    assert 50 in runner.records("failed")
    assert sorted(runner.records("acked")) == list(range(100))
    assert {row["n"] for row in runner.records("sink")} == set(range(100))
    assert '"victim" task 3: its child was killed by SIGKILL, and is started again' in runner.log()
    assert "worker" not in runner.log()


def test_a_print_is_quoted_with_its_component(runner: Runner) -> None:
    start(runner, [bolt("chatty", "Print")], [stream("numbers", "chatty")])
    assert runner.wait() == 1
    assert '"chatty" task 1 failed: its child wrote `got 0' in runner.log()
