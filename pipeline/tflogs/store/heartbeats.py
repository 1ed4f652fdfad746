"""`followers/`: an empty object for each running server, which it rewrites every few seconds."""

import re
import time

from tflogs.store.objects import ObjectStore

FOLDER = "followers"
HEARTBEAT_SECONDS = 3
# After so long without a heartbeat, a server's logs pass to the others.
PRESUMED_DEAD_SECONDS = 10
_NAME = re.compile(rf"{FOLDER}/[0-9a-f]{{32}}")


def read_heartbeats(objects: ObjectStore) -> dict[str, float]:
    """Returns the time of each server's last heartbeat, by the name of its object."""
    return {entry.name: entry.modified_at for entry in objects.list(FOLDER) if _NAME.fullmatch(entry.name)}


def is_served(objects: ObjectStore) -> bool:
    """Whether a server is running on the store."""
    return any(time.time() - beat < PRESUMED_DEAD_SECONDS for beat in read_heartbeats(objects).values())
