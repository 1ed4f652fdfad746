"""Turns clean lines into records: where each begins, its time, level, logger and fields, and the run that it is in.

A log can have millions of lines, so no Python runs for each of them. A block of text is searched with numpy and
Hyperscan, and its records are held as columns. Only the few records that a rule may match become Python objects.

The way in is `reader.LogReader`, and it gives `block.RecordBlock`s, whose methods take and return plain Python. What
records mean is for `tflogs.enrich` to say, which hands the wording that matters here over as a `grammar.Grammar`.
`tests/parse/reference.py` states in slow, plain code what the splitter must do. Nothing here opens a file or reads a
clock.
"""
