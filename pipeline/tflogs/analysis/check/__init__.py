"""Holds the versions that a configuration pins against the fleet's advisories.

It runs on CI runners, so it needs none of the heavy libraries.
"""
