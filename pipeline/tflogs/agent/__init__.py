"""The runner's side: reads and redacts logs, keeps them in a spool, and ships them."""
