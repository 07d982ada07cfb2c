"""What can be known about a workflow before it runs: its plan, its graph, and hints on prompts."""
