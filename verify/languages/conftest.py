"""Runs `eyewall run` on the components in `components`."""

import json
import os
import re
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

HERE = Path(__file__).parent
EYEWALL = os.environ["EYEWALL"]
# Far longer than anything takes on a busy machine.
DEADLINE = 60


def wait_until(what: str, holds: Callable[[], object]) -> None:
    began = time.monotonic()
    while not holds():
        assert time.monotonic() - began < DEADLINE, f"gave up waiting until {what}"
        time.sleep(0.02)


class Runner:
    """Runs one topology, whose components write what they see to files in `directory`."""

    process: subprocess.Popen[bytes] | None = None

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.name = f"test-{uuid.uuid4()}"

    def start(self, file: Path, *keys: str) -> None:
        command = [EYEWALL, "run", str(file), "-c", f"results={self.directory}"]
        for key in keys:
            command += ["-c", key]
        with (self.directory / "log").open("wb") as log:
            self.process = subprocess.Popen(command, stderr=log)

    def start_document(self, text: str, *keys: str) -> None:
        file = self.directory / "topology.yaml"
        file.write_text(text)
        self.start(file, f"topology.subprocess.dir={HERE / 'components'}", *keys)

    def wait(self) -> int:
        assert self.process
        return self.process.wait(DEADLINE)

    def command(self, *arguments: str) -> str:
        return subprocess.check_output([EYEWALL, *arguments, self.name], text=True)

    def log(self) -> str:
        return (self.directory / "log").read_text()

    def records(self, kind: str) -> list[Any]:
        file = self.directory / kind
        lines = file.read_text().splitlines(keepends=True) if file.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def address(self) -> str:
        """Returns the URL that the topology serves, once it does."""
        pattern = re.compile(r"http://127\.0\.0\.1:\d+")
        wait_until("the address is logged", lambda: pattern.search(self.log()))
        return str(pattern.findall(self.log())[0])


@pytest.fixture
def runner(tmp_path: Path) -> Iterator[Runner]:
    runner = Runner(tmp_path)
    yield runner
    if runner.process:
        runner.process.kill()
        runner.process.wait()
        print(runner.log())
