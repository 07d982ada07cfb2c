"""All that a generated module imports."""
