"""Judges each release of a provider, Terraform or OpenTofu. docs/advisories.md gives the method.

`loading` reads the runs into a `history` of each component, in which `moves` between the core tools are upgrades if
they are `takeovers`, and `fingerprints` says which errors are one fault. `trials` sorts the runs into groups of like
runs. `screening` picks the faults that are worth a look. `questions` asks whether a release is to blame for one of
them: it weighs the `sides`, the `old_versions`, the `onset` and the `stuck_stacks`, with the `outbreaks` set apart.
`faults` and `slowdowns` put each release to those questions, and `unlabelled` clears one that only stands for a stack.
`attribution` tells apart releases that arrived together, `recommendation` picks the version to pin, and `exposure` the
stacks to warn. `advisory_rows` and `incident_rows` describe the result, and `assessment` is the way in to all of it.
"""
