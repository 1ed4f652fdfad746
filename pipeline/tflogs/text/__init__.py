"""Text as people read and write it: escaping, figures in words, durations, versions, CSV and links.

It needs only the standard library, so every other package may use it.
"""

from tflogs.text.escaping import (
    markdown_block,
    markdown_text,
    one_line,
    printable,
    spreadsheet_text,
    store_flag,
    without_mentions,
)
from tflogs.text.figures import counted, duration, listed, memory_size, percent

__all__ = [
    "counted",
    "duration",
    "listed",
    "markdown_block",
    "markdown_text",
    "memory_size",
    "one_line",
    "percent",
    "printable",
    "spreadsheet_text",
    "store_flag",
    "without_mentions",
]
