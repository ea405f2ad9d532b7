"""Repair in reverse: find the smallest changes that make the reference behave as a target does."""
