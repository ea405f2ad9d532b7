"""What a recorded program does, and what a wrong GTE does to it."""
