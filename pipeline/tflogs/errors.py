"""The errors that tflogs reports to its user as one line, without a traceback."""


class TflogsError(Exception):
    """A request could not be carried out; the message names the cause."""


class BadInputError(TflogsError):
    """One input cannot be read as a log. The others are not affected."""


class UsageError(TflogsError, ValueError):
    """An argument or a setting is wrong."""


class UnrelatedFileError(BadInputError):
    """The file can be read, and is no log."""


class DamagedFileError(TflogsError, ValueError):
    """A file of the store has other bytes than were written."""
