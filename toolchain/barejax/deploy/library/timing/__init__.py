"""Upper bounds on the instructions and cycles of a call, from its machine code. docs/timing.md has the method."""
