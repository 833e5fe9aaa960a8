"""Runs the fuzz targets, and measures what they reached. It needs only the standard library."""
