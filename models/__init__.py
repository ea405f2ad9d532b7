"""What a GTE is: registers, command words, cases, the reference model and its quirks."""
