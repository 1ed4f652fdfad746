"""The saved objects for OpenSearch Dashboards: made from code, imported, and checked against a cluster."""
