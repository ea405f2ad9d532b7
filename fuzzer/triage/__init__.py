"""Turn mismatches, crashes and hangs into findings: one a bug, minimised, with its cause."""
