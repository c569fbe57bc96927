"""A topology and its components on streamparse."""

import itertools
import sys
from collections import Counter
from typing import Any

from on_pystorm import record
from ruamel.yaml import YAML
from streamparse import BatchingBolt, Bolt, Grouping, ReliableSpout, Stream, Topology

SENTENCES = ["the eye of the storm", "the calm", "zoë and the eye"]


class Sentences(ReliableSpout):
    outputs = ("sentence",)

    def initialize(self, conf: object, context: object) -> None:
        self.sentences = enumerate(itertools.cycle(SENTENCES))

    def next_tuple(self) -> None:
        number, sentence = next(self.sentences)
        self.emit([sentence], tup_id=number)

    def ack(self, tup_id: int) -> None:
        record(self, "acked", SENTENCES[tup_id % len(SENTENCES)])
        super().ack(tup_id)


class Split(Bolt):
    outputs = (Stream(["word"]), Stream(["length"], name="lengths"))

    def process(self, tup: Any) -> None:
        for word in tup.values.sentence.split():
            self.emit([word])
        self.emit([len(tup.values.sentence)], stream="lengths")


class Count(BatchingBolt):
    def process_batch(self, key: None, tups: list[Any]) -> None:
        record(self, "counts", [self.task_id, Counter(tup.values.word for tup in tups)])


class Lengths(Bolt):
    def process(self, tup: Any) -> None:
        record(self, "lengths", tup.values.length)


def print_flux_document(name: str) -> None:
    class WordCount(Topology):
        sentences = Sentences.spec()
        split = Split.spec(inputs=[sentences], par=2)
        count = Count.spec(
            inputs={split: Grouping.fields("word")},
            par=2,
            config={"topology.tick.tuple.freq.secs": 1},
        )
        lengths = Lengths.spec(inputs={split["lengths"]: Grouping.GLOBAL})

    # This is how `sparse run` writes it.
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.dump(WordCount.to_flux_dict(name), sys.stdout)
