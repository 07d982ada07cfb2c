"""A run: its steps, its events, and the executors that make its calls."""
