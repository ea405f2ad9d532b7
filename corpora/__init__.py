"""The records of a run, the files that hold them, and the cases that ship."""
