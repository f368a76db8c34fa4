"""The prior on random measures: kernels, marginals, and the process of atoms that they imply."""
