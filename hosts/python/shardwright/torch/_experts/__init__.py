"""A layer of routed experts as one operator. docs/distribute.md is the manual."""
