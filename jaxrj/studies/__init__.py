"""Simulate, fit and score, many times over."""
