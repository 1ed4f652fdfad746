"""Keeps OpenSearch level with the store, and describes the dashboards over it."""
