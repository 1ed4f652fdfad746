"""The runner side: wraps Terraform or tails files, redacts, spools and ships."""
