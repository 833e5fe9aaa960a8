"""Decides, for every analysis, which files and processes are one job."""
