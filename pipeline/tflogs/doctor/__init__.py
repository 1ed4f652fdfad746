"""Finds out why logs do not arrive or do not count. Each check yields diagnoses, and each fault names its remedy.

`connection` and `runner` need only the collector's libraries.
"""
