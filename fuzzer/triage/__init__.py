"""Turn divergences into findings: one a bug, minimised, with its cause."""
