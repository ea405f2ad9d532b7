"""Builds the edge corpus that ships. A run never needs this."""
