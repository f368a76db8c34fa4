"""Changepoints: a series cut into segments, each with a level of its own."""
