"""Source text to `Program`."""
