"""What a run leaves: its draws, their diagnostics, the base fit with its caveats, and files."""
