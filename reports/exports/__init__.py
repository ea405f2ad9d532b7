"""Stored cases in forms that need no Python."""
