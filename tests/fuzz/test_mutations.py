"""A short seeded run of each fuzz target, which needs no atheris."""

import random
import re

import pytest

from support.fuzz_targets import TARGETS

WORDS = b'( ) [ ] , " 0 -1 1e308 5e-324 1e999 nan inf null true [] {} 99999999999999999999'.split()


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_a_mutated_file_is_read_or_refused(target, tmp_path):
    chance = random.Random(0)
    for seed in target.seeds(tmp_path):
        (path := tmp_path / f"intact{target.suffix}").write_bytes(seed)
        target.read(path)
        pieces = re.findall(rb"[\w.-]+|.", seed, re.DOTALL)
        for _ in range(150):
            mutated = list(pieces)
            for _ in range(chance.randint(1, 2)):
                mutated[chance.randrange(len(pieces))] = chance.choice(
                    chance.choice([WORDS, pieces])
                )
            target.run(tmp_path, b"".join(mutated))
