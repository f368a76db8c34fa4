"""Reversible jump for a model of one's own."""
