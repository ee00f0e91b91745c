"""A layer of routed experts as one operator. docs/experts-and-sequences.md is the manual."""
