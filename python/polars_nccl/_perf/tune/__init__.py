"""Chooses among variants: the settings, or other alternatives, under which one test was run."""
