"""The .nnet format of ACAS Xu."""

import gzip

import pytest

import reluproof as rp

# With n = (clip(x) - (5, 0)) / (10, 2): y = 3 (relu(n0 + 2 n1) - relu(0.5 - n0) + 1) + 7.
TEXT = """// a comment
2,2,1,2,
2,2,1,
0,
0.0,-1.0,
10.0,1.0,
5.0,0.0,7.0,
10.0,2.0,3.0,
1.0,2.0,
-1.0,0.0,
0.0,
5.0e-01,
1.0,-1.0,
1.0,
"""


def load(folder, text, **options):
    (folder / "m.nnet").write_bytes(text.encode())
    return rp.load_network(folder / "m.nnet", **options)


def test_the_header_clips_and_scales(tmp_path):
    outputs = load(tmp_path, TEXT)([[10, 1], [99, 99], [0, 0]])
    assert outputs.ravel() == pytest.approx([14.5, 14.5, 7])
    assert load(tmp_path, TEXT, raw_units=False)([2, 1]).tolist() == [5]


def test_other_ways_of_saving_give_the_same_network(tmp_path):
    digest = load(tmp_path, TEXT).digest
    texts = ["\ufeff" + TEXT.replace("\n", "\r\n"), TEXT.replace("\n", ",,\n,,,\n")]
    for text in *texts, TEXT.replace(",", "\t"), TEXT.replace(",", ";"):
        assert load(tmp_path, text).digest == digest
    (tmp_path / "M.NNET.gz").write_bytes(gzip.compress(TEXT.encode()))
    assert rp.load_network(tmp_path / "M.NNET.gz").digest == digest


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1.0,-1.0,\n1.0,\n", "", "truncated"),
        ("1.0,2.0,\n", "1.0,nan,\n", "line 9: expected a row of weights"),
        ("1.0,2.0,\n", "1.0,inf,\n", "infinite"),
        ("1.0,2.0,\n", "1,0;2,0;\n", "line 9"),
        ("1.0,2.0,\n", "1,5;\n", "line 9"),
        ("2,2,1,\n", "3,2,1,\n", "contradict"),
        ("2,2,1,\n", "2,2000000000,1,\n", "call for"),
        ("10.0,2.0,3.0", "10.0,0.0,3.0", "positive ranges"),
    ],
)
def test_a_fault_is_named(tmp_path, old, new, cause):
    with pytest.raises(rp.InputError, match=cause):
        load(tmp_path, TEXT.replace(old, new))
