"""A bolt that logs the commonest words at each tick. A drain ends with one more tick."""

from collections import Counter

from multilang import send, shake_hands, tuples

shake_hands()
counts: Counter[str] = Counter()
for message in tuples():
    if message["stream"] == "__tick":
        commonest = ", ".join(f"{word} {count}" for word, count in counts.most_common(5))
        send(command="log", msg=f"{counts.total()} words: {commonest}")
    else:
        word, count = message["tuple"]
        counts[word] = count
