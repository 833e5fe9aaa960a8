"""Experiments: a plan of launches, and running them."""
