"""Markov chains over the segmentations of a conjugate family."""
