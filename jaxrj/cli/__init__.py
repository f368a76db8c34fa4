"""The edge that faces a terminal: commands, and reading files."""
