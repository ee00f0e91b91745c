"""A few seeds of each family in calls.py, which also runs longer searches."""

import pytest
from calls import FAMILIES, check

RUN_WHOLE = {"pool": [22]}  # The seeds whose calls no rule covers.


@pytest.mark.parametrize("family", FAMILIES)
def test_sharded_calls_match_the_whole(family):
    warned = {seed: warnings for seed in range(25) if (warnings := check(family, seed))}
    assert list(warned) == RUN_WHOLE.get(family, []), warned
