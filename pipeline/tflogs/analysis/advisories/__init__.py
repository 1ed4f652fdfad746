"""Judges each release of a provider, Terraform or OpenTofu. docs/advisories.md gives the method.

`history` loads the runs, and `trials` sorts them into groups of like runs. `questions` asks whether a release is to
blame for one fault, with the periods that `incidents` finds set apart. `faults` and `slowdowns` put each release to
those questions, `attribution` tells apart releases that arrived together, and `recommendation` picks the version to
pin. `assessment` turns all that into rows.
"""
