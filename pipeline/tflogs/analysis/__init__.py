"""Questions that are answered from the tables."""
