"""A short seeded run of each fuzz target, which needs no atheris."""

import random

import pytest

from support.fuzz_targets import TARGETS, with_words_replaced


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_a_mutated_file_is_read_or_refused(target, tmp_path):
    chance = random.Random(0)
    for seed in target.seeds(tmp_path):
        (path := tmp_path / f"intact{target.suffix}").write_bytes(seed)
        target.read(path)
        for _ in range(150):
            target.run(tmp_path, with_words_replaced(seed, chance))
