"""The edge that faces a terminal: commands and their reports."""
