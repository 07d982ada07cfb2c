"""Values and their types, the rules that a reply must satisfy, and reading replies."""
