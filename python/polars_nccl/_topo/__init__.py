"""Topologies: one at a time, and compared."""
