"""Tables for people."""

import polars as pl

from polars_nccl._cli.output import show


def test_columns_line_up_whatever_the_width_of_their_letters(capsys):
    accented = "e\N{COMBINING ACUTE ACCENT}"
    show(pl.DataFrame({"site": ["東京都", accented, "rome"], "runs": [1, 2, 3]}), "table")
    assert capsys.readouterr().out.splitlines() == [
        "site    runs",
        "東京都     1",
        f"{accented}          2",
        "rome       3",
    ]
