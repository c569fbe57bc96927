"""A bolt that passes each line on in capitals. It writes how long that took it to a file."""

import sys
import time
from pathlib import Path
from typing import Any

from pystorm import Bolt

LINES = int(sys.argv[1])
RESULT = Path(sys.argv[2])


class Shout(Bolt):
    count = 0
    began = 0.0

    def process(self, tup: Any) -> None:
        if self.count == 0:
            self.began = time.perf_counter()
        self.count += 1
        self.emit([tup.values.line.upper()])
        if self.count == LINES:
            RESULT.write_text(str(time.perf_counter() - self.began))


Shout().run()
