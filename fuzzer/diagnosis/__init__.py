"""Repair in reverse: find the smallest changes that make the reference behave as a target does.

Evidence comes in and causes go out. Nothing here talks to a target but through `Evidence.ask`.
"""
