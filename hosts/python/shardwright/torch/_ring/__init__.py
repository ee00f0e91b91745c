"""Attention over a split sequence, with keys and values that go round the ranks."""
