"""Thin commands over the library. Each imports its heavy libraries only when it runs."""
