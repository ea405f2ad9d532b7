"""From a finding to the lines of a `source:` target at which its bug may lie.

An experiment traces a few cases that fail and a few that pass. Their values are matched with the
model's, and whatever then points at a line is a clue. Fitted weights make chances of the clues.
"""
