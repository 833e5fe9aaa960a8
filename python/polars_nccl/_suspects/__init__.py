"""Which hosts, links or parts of the fabric make runs slow or fail.

`runs` reads the launches and `speeds` measures them against each other. `strata` sorts the runs
of one test into `groups`, with `rounds` and `history` for the passing of time and `slight` for
small but steady losses. `explain` finds the simplest causes, and `rows` puts them into words.
"""
