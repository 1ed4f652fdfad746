"""Judges each release of a provider, Terraform or OpenTofu. docs/advisories.md gives the method.

`history` loads the runs, and `trials` sorts them into groups of like runs. `questions` asks whether a release is to
blame for one fault, with the periods that `outbreaks` finds set apart. `faults` and `slowdowns` put each release to
those questions, `attribution` tells apart releases that arrived together, and `recommendation` picks the version to
pin. `advisory_rows` and `incident_rows` describe the result, and `assessment` is the way in to all of it.
"""
