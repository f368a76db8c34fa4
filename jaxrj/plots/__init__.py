"""Figures. Fits import these only when asked to plot."""
