"""Typed tables, Parquet archives and answers from NCCL result files.

>>> import polars_nccl as pn
>>> pn.scan("examples/runs", "tests").collect()["status"].unique().to_list()
['passed']
"""

import lazy_loader

# The stub beside this file is the one list of public names. Each loads on first use, so that
# `polars-nccl --help` does not wait for Polars.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `charts` needs an extra, which `from polars_nccl import *` must not ask for.
__all__ = [name for name in _names if name not in ("charts", "__version__")]
