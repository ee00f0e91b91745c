"""`verify` and `learn`: rules held against real kernels, and rules found from them. docs/rules.md is the manual."""
