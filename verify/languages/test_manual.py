"""The examples that the manual's pages on components, Flux files and the web page begin with."""

import json
import re
import shlex
import shutil
from urllib.request import ProxyHandler, build_opener

from conftest import HERE, Runner, wait_until

ROOT = HERE.parent.parent


def first_block(page: str, language: str) -> str:
    text = (ROOT / "docs" / page).read_text()
    return str(re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)[0])


def test_the_flux_file_runs_with_the_pystorm_bolt(runner: Runner) -> None:
    directory = runner.directory
    shutil.copytree(ROOT / "runtime/examples/python_word_count", directory, dirs_exist_ok=True)
    (directory / "split.py").write_text(first_block("languages.md", "python"))
    flux = first_block("flux.md", "yaml").replace("name: words", f"name: {runner.name}")
    (directory / "words.yaml").write_text(flux)
    (directory / "book.txt").write_text("Call me Ishmael\n")
    runner.start(directory / "words.yaml", "words.rounds=0")
    wait_until("the topology has started", lambda: "pystorm" in runner.log())

    def words() -> int:
        tasks = json.loads(runner.command("status", "--json"))["tasks"]
        return sum(task["counts"]["emitted"] for task in tasks if task["component"] == "split")

    wait_until("the bolt has emitted", lambda: words() >= 3)
    runner.command("kill")
    assert runner.wait() == 0


def test_the_command_serves_the_page(runner: Runner) -> None:
    words = shlex.split(first_block("page.md", "sh").replace("\\\n", ""), comments=True)
    assert words[:2] == ["eyewall", "run"]
    keys = [word.replace("=9464", "=0") for word in words[4::2]]
    runner.start(ROOT / words[2], *keys)
    with build_opener(ProxyHandler({})).open(runner.address()) as response:
        assert b"Throughput" in response.read()
