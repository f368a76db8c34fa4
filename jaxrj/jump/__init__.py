"""Reversible jump with no model in it: padded arrays, acceptance, random numbers and parameter updates."""
