"""Keeps a store fast, small and true for years, beside its writers and readers."""
