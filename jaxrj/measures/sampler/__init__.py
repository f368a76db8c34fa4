"""Markov chains over the atoms and parameters of a density regression."""
