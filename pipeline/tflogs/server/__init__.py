"""The server: its routes and metrics, its replicas, its scheduler, and its start and shutdown."""
