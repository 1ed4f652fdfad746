"""What each rule's match means for a run. The wording itself is in `log_rules` and `console_rules`.

A handler is named after what has happened. It notes that in the run, and may tag the record for its event.
"""

import re
from collections.abc import Callable

from tflogs.enrich.run import Run
from tflogs.parse.record import Record

Match = re.Match[str]
Handler = Callable[[Run, Record, Match], None]
