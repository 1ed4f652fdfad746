"""Chunks come in and are made durable; enrichment follows them into the tables."""
