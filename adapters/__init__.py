"""Run a batch on something: a model, a program that speaks the protocol, a whole emulator."""
