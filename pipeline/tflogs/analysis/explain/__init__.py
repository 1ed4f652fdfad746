"""Tells what happened in one run.

`story.story` gathers a run's rows into a `Story`, which is data with methods that put it into sentences. The command,
the timeline and the run page all print from that. The other modules each add one part of it, or one document.
"""
