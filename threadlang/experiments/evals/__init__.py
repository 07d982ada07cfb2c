"""Scoring a workflow on cases, comparing two versions of it, and choosing its models.

| File | Holds |
|---|---|
| `columns.py`, `cases.py` | What a column may name, and reading a file of cases |
| `scorers.py` | Comparing values by type, Python scorers and judges |
| `replies.py` | Making each model call once, and noting what it cost |
| `trials.py` | Running and scoring the cases of one workflow |
| `intervals.py`, `report.py`, `comparison.py` | The statistics, and the report as data |
| `text.py`, `page.py` | The report for a terminal, and for a browser |
| `evaluation.py` | `evaluate`, which joins all of those |
| `choices.py`, `tuning.py` | Writing other models into a source, and searching among them |
"""
