"""The bugs that are known, and which wrong answers each vouches for.

A run is green when every wrong cell was vouched for by an entry that the user accepted. Nothing
here searches: an entry holds all that it needs.
"""
