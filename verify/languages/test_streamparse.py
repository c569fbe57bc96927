"""A streamparse topology, from the Flux document that streamparse makes of it."""

import subprocess
import sys
from collections import Counter

from conftest import HERE, Runner, wait_until


def test_a_stop_leaves_exact_counts_of_the_sentences_that_were_acked(runner: Runner) -> None:
    script = f"import on_streamparse; on_streamparse.print_flux_document({runner.name!r})"
    command = [sys.executable, "-c", script]
    document = subprocess.check_output(command, cwd=HERE / "components", text=True)
    runner.start_document(document, "topology.max.spout.pending=300")
    wait_until("ticks have ended a batch", lambda: runner.records("acked"))
    runner.command("kill")
    assert runner.wait() == 0

    sentences = runner.records("acked")
    counts: Counter[str] = Counter()
    task_of: dict[str, int] = {}
    for task, batch in runner.records("counts"):
        counts.update(batch)
        assert all(task_of.setdefault(word, task) == task for word in batch)
    assert counts == Counter(" ".join(sentences).split())
    assert sorted(runner.records("lengths")) == sorted(map(len, sentences))
    assert "ERROR" not in runner.log()
