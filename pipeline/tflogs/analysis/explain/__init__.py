"""Tells what happened in one run."""
