"""A bolt that splits lines into words."""

import re

from multilang import emit, shake_hands, tuples

shake_hands()
for message in tuples():
    [line] = message["tuple"]
    for word in re.findall(r"\w+", line.lower()):
        emit(word, anchors=[message["id"]])
