"""Applications that are built on compiled workflows."""
