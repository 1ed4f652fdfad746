"""Bytes as they were saved in, clean lines without secrets out. Light enough to run on a CI runner."""
