"""Regular expressions with a time limit, and texts that match them."""
