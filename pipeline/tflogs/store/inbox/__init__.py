"""Holds acknowledged chunks until their text is in `raw/`.

The chunks of a moment are written to `inbox/` as one object, a *group*, so that the cost of receiving does not grow
with the number of runners. A group never changes. It is deleted once its chunks are no longer needed there: those of
logs that have ended are in `raw/` by then, and those of open logs move to an *archive*, a group of one log's chunks
in `chunks/SOURCE_ID/`.

A chunk is always written to its new place before it leaves the old one. So after a kill, or when two processes tidy at
once, a chunk may be in two places but never in none. Readers take the first copy that they find.
"""
