"""The fuzzer's properties, on seeded mutations."""

import random

import pytest

from tests.fuzz.properties import TARGETS, mutated, seeds
from tests.support import effort


@pytest.mark.parametrize("name", TARGETS)
def test_any_input_is_refused_clearly_or_is_sound(name):
    target, rng = TARGETS[name], random.Random(0)
    accepted = {target(mutated(rng, data)) for data in seeds(target, effort(15)) for _ in range(8)}
    assert accepted == {True, False}
