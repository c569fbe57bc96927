"""The Python word count among the runtime's examples, and the metrics of a real run."""

import re
import subprocess
from collections import Counter
from urllib.request import ProxyHandler, build_opener

from conftest import HERE, Runner, wait_until

RUNTIME = HERE.parent.parent / "runtime"
EXAMPLE = RUNTIME / "examples/python_word_count/topology.yaml"


def test_the_example_counts_its_text_and_ends(runner: Runner) -> None:
    runner.start(EXAMPLE)
    assert runner.wait() == 0
    counts = Counter(re.findall(r"\w+", (RUNTIME / "LICENSE-APACHE").read_text().lower()))
    [(first, most)] = counts.most_common(1)
    assert f"{counts.total()} words: {first} {most}, " in runner.log()


def test_an_empty_file_ends_even_an_endless_run(runner: Runner) -> None:
    empty = runner.directory / "empty.txt"
    empty.touch()
    runner.start(EXAMPLE, f"words.file={empty}", "words.rounds=0")
    assert runner.wait() == 0


def test_promtool_finds_no_fault_in_the_metrics(runner: Runner) -> None:
    keys = ["words.rounds=0", "topology.metrics.address=0", "topology.max.spout.pending=10"]
    runner.start(EXAMPLE, *keys)
    url = f"{runner.address()}/metrics"

    def scrape() -> bytes:
        with build_opener(ProxyHandler({})).open(url) as response:
            return bytes(response.read())

    acked = re.compile(rb"eyewall_task_acked_total\{.*\} [1-9]")
    wait_until("lines have been acked", lambda: acked.search(scrape()))
    subprocess.run(["promtool", "check", "metrics"], input=scrape(), check=True)
