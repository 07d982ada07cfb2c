"""Example workflows, and small applications that import them."""
