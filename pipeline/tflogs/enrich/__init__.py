"""Clean text in, Arrow tables out. Nothing here opens a file or reads a clock."""
