"""Steady load for the page: `load.py spout`, or `load.py bolt SECONDS [ERROR]`.

It stands on the example's module, which starts much faster than pystorm.
"""

import itertools
import sys
import time

from multilang import emit, messages, send, shake_hands, tuples

shake_hands()
if sys.argv[1] == "spout":
    for number, message in zip(itertools.count(), messages()):
        if message["command"] == "next":
            emit(number, id=number)
        send(command="sync")
else:
    for error in sys.argv[3:]:
        send(command="error", msg=error)
    for message in tuples():
        time.sleep(float(sys.argv[2]))
        emit(*message["tuple"], anchors=[message["id"]])
