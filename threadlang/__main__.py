"""`python -m threadlang`."""

from .cli import main

main()
