"""Reduces providers' records to what is known to be safe. Providers print whole objects, in any notation."""
