"""Lasting steps in a history of launches, and what else changed with them."""
