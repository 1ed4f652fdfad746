"""Fast operations on bytes and columns, with numpy and Arrow. Nothing here knows about Terraform or its logs."""
