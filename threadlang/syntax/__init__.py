"""Source text to `Program`.

The parser is built in layers, each of which extends the one before: `cursor.py`, `expressions.py`,
`steps.py`, `statements.py` and `parser.py`. It reads the tokens of `lexer.py`, and makes the tree
of `nodes.py`. What else it learns, such as which text it had to skip, goes in `remarks.py`.
"""
