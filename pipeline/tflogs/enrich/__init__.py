"""Says what a log's records mean: its runs, plugins, crashes, errors and spans. Clean text goes in, and rows come out.

Terraform's wording is in two tables, `log_rules` and `console_rules`. A rule that matches a record calls one of the
`handlers`, which notes in a `run.Run` what the record showed. When the run is over, `result.RunResult` draws the
conclusions. `enricher.Enricher` drives all of this over the blocks that `tflogs.parse` makes.

This is plain Python. Nothing here opens a file or reads a clock.
"""
