"""Why a job hung, failed or ran slowly.

The parsers keep lines and say who wrote them, `signatures` gives them meaning, and the `rules` read
the typed jobs that `evidence` builds. `registry` lists the rules, and `run` weighs what they find.
"""
