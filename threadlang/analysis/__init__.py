"""What can be known about a workflow before it runs: `plan`, `graph` and `verify`."""
