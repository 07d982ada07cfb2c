"""`python -m threadlang.apps.support_triage`."""

from .cli import main

main()
