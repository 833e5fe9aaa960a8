"""`python -m polars_nccl` is the `polars-nccl` command."""

import sys

from polars_nccl._cli import main

if __name__ == "__main__":
    sys.exit(main())
