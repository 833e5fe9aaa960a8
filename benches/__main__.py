"""`python -m benches [NAME…]` runs the named benchmarks, or all of them."""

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
]

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        with tempfile.TemporaryDirectory() as folder:
            import_module(f"benches.{name}").run(Path(folder))
