"""Send cases to a target, and compare its answers with the right ones."""
