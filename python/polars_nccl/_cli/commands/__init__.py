"""A module for each command, with `EXAMPLES`, `declare(parser)` and `run(args)`."""
