"""Show and export results."""
