"""From files on disk to a committed store."""
