"""Keeps OpenSearch in sync with the store, and describes the dashboards over it."""
