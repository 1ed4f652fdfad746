"""GitHub and Azure pack each job's log twice: whole, as `1_job.txt`, and by step, as `job/3_step.txt`."""

import re
from collections.abc import Iterable

# The number is a place in a list, or a negative id. A longer one is a date or a build.
_NUMBERED_LOG = re.compile(r"(?P<folder>.*/)(?:-\d+|\d{1,3})_(?P<title>[^/]*)\.txt(?:\.(?:gz|zst|xz|bz2))?")


def repeated_steps(paths: Iterable[str]) -> set[str]:
    """Returns those of the paths that are a step of a job whose whole log is among them. Give no empty file."""
    numbered = {path: match for path in paths if (match := _NUMBERED_LOG.fullmatch(path))}
    jobs = {f"{match['folder']}{match['title']}/" for match in numbered.values()}
    return {path for path, match in numbered.items() if match["folder"] in jobs}
