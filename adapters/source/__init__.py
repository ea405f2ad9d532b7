"""`source:FILES AND FLAGS`: a GTE that gtefuzz builds itself, and can watch at work."""
