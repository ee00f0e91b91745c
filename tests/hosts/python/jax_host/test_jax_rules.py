"""The rules for JAX's primitives against XLA's kernels."""

import json

from harness import shardwright


def test_every_rule_is_verified():
    """Each shape is compiled anew, so the variations are left to ./dev verify."""
    counts = json.loads(shardwright("verify", "jax.*", "--variations", "0", "--json"))["counts"]
    assert counts == {"jax": {"verified": 149, "unverified": 0, "fault": 0}}
