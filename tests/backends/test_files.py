from dataclasses import replace

import highspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csc_array

from reluproof.backends import samples
from reluproof.backends.files import write_program
from reluproof.ir.errors import InputError

both_formats = pytest.mark.parametrize("name", ["a model.mps", "a model.LP"])


def read_back(program, path):
    write_program(program, path)
    highs = highspy.Highs()
    highs.silent()
    path = path.rename(path.with_suffix(path.suffix.lower()))
    assert highs.readModel(str(path)) == highspy.HighsStatus.kOk
    return highs


@both_formats
@given(seed=st.integers(0, 2**32))
def test_every_number_comes_back_to_the_last_bit(name, tmp_path_factory, seed):
    random = np.random.default_rng(seed)

    def numbers(*shape):
        return random.choice([-1, 1], shape) * 10 ** random.uniform(-8, 8, shape)

    matrix, sides = numbers(6, 13) * (random.random((6, 13)) < 0.7), numbers(6)
    kind, integer = random.integers(0, 3, 6), random.random(13) < 0.5
    ends = np.sort(numbers(2, 13), axis=0)
    program = samples.program(
        numbers(13) * (random.random(13) < 0.7),
        matrix,
        np.where(kind == 0, -np.inf, sides),
        np.where(kind == 1, np.inf, sides),
        *np.where(integer, ends.round(), ends),
        integer,
        numbers(1)[0],
    )
    model = read_back(program, tmp_path_factory.getbasetemp() / name).getLp()
    entries = model.a_matrix_.value_, model.a_matrix_.index_, model.a_matrix_.start_
    assert np.array_equal(csc_array(entries, matrix.shape).toarray(), matrix)
    assert np.array_equal(model.col_cost_, program.cost) and model.offset_ == program.offset
    assert np.array_equal([model.col_lower_, model.col_upper_], [program.lower, program.upper])
    assert np.array_equal(model.row_lower_, program.row_lower)
    assert np.array_equal(model.row_upper_, program.row_upper)
    assert [at for at, kind in enumerate(model.integrality_) if kind.value] == [
        *integer.nonzero()[0]
    ]


def named(*names):
    program, minimum = samples.every_kind_of_row()
    return replace(program, names=names), minimum


@both_formats
@pytest.mark.parametrize(
    "program, minimum",
    [
        samples.every_kind_of_row(),
        samples.relu_sum(0),
        (samples.program([1, -1], [], integer=True), -1),
        (replace(samples.program([0, 0], [1, 1], 3, upper=5), quadratic=np.array([1.0, 2])), 6),
        named("a b", "a_b", "é", ""),
        named("inf", "e1", "1x", "End"),
        named("cost", "bound", "marker", "r0"),
    ],
)
def test_another_solver_finds_the_same_optimum(name, tmp_path, program, minimum):
    highs = read_back(program, tmp_path / name)
    highs.run()
    assert highs.getNumCol() == len(program.cost)
    assert highs.getObjectiveValue() == pytest.approx(minimum, abs=1e-6)


@both_formats
def test_plain_names_are_kept(name, tmp_path):
    program, _ = named("t0", "h1", "distance", "a_2")
    assert tuple(read_back(program, tmp_path / name).getLp().col_names_) == program.names


@pytest.mark.parametrize("name", ["model.txt", "missing/model.mps", "folder.lp"])
def test_a_bad_path_is_refused_and_leaves_nothing(tmp_path, name):
    (tmp_path / "folder.lp").mkdir()
    with pytest.raises(InputError, match=name):
        write_program(samples.every_kind_of_row()[0], tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["folder.lp"]
