"""What a runner and the server share: chunks, prefix hashes, compression and the HTTP client."""
