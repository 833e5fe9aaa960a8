"""`python -m benches [NAME…]` runs the named benchmarks, or all of them.

`growth:CASE` runs those of its cases whose names begin so.
"""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

NAMES = [
    "logs",
    "debug_log",
    "stats",
    "npkit",
    "flight_recorder",
    "check",
    "topology",
    "archive",
    "suspects",
    "trend",
    "cores",
    # Last, since it ends the run if a command misses its limit.
    "growth",
]

if __name__ == "__main__":
    for choice in sys.argv[1:] or NAMES:
        name, *only = choice.split(":", 1)
        with tempfile.TemporaryDirectory() as folder:
            import_module(f"benches.{name}").run(Path(folder), *only)
