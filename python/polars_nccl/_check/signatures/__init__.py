"""What log lines mean: the one table of patterns, with a module for each kind of writer.

The parsers keep a line and say which program wrote it, its *origin*. Each `Signature` that matches
it then adds to its `Meaning`: that the job failed, a typed fact for the rules, or a finding of its
own. A line that matches none means nothing. This is decided here and not while parsing, so that an
archive gains from every pattern that is added later.

To add a known message, add a `Signature` with a rule from `codes`. Its examples become its tests,
and are listed in the manual.
"""
