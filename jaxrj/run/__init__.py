"""The driver that runs every model: warm-up, stopping, growth of capacity, diagnostics and the base fit."""
