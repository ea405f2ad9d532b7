"""`gtefuzz serve`: scheduled runs, their history, and a dashboard."""
