"""Two threads give the answers of one."""

import pytest

import reluproof as rp
from support.small_networks import random_chain


@pytest.mark.parametrize(
    ("sizes", "stage"), [([5, 30, 30, 2], "input splitting"), ([14, 14, 10, 2], "ReLU splitting")]
)
def test_two_jobs_give_the_same_verdicts(sizes, stage):
    network, x = random_chain(sizes), [0.0] * sizes[0]
    best = rp.maximize(network, -1, 1, weights=[-1, 1])
    assert best.optimal
    for step, status in (-1e-4, "adversarial"), (1e-4, "robust"):
        for jobs in 1, 2:
            result = rp.find_adversarial_example(
                network,
                x,
                1,
                perturbation=rp.Box(-1, 1),
                margin=best.value + step,
                objective="feasibility",
                attack=False,
                jobs=jobs,
                collect_stats=True,
            )
            assert result.status == status
    assert result.decided_by == stage and result.stats.branch_node_count > 128
