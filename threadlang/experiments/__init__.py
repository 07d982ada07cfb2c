"""Running a workflow many times.

| File | Holds |
|---|---|
| `many.py` | Durable runs, several at a time, with their outcomes in order |
| `rows.py`, `results.py` | Reading rows and writing outcomes, as CSV or JSON lines |
| `reruns.py` | A run for each row, and which earlier run a row continues |
| `batch.py` | Running those, and what they cost |
| `alike.py` | The inputs that rows share, for caching |
| `probe.py` | How much the runs of one input differ |
| `evals/` | Scoring runs against cases, and choosing models |
"""
