"""How a server and each of its processes write their own log."""

LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"
