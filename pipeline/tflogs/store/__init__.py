"""Parquet files under Delta logs, with the redacted text beside them."""
