"""A bolt that emits each word with its count so far."""

from collections import Counter

from multilang import emit, shake_hands, tuples

shake_hands()
counts: Counter[str] = Counter()
for message in tuples():
    [word] = message["tuple"]
    counts[word] += 1
    emit(word, counts[word], anchors=[message["id"]])
