"""Density regression with normalized kernel-weighted random measures (Griffin)."""
