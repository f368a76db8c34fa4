"""The driver that runs every model: warm-up, stopping, growth of capacity, checkpoints and devices."""
