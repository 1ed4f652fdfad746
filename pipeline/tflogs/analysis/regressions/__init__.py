"""Finds provider versions that crash more than the earlier ones. docs/regressions.md gives the method."""
