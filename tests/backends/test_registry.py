import pytest

from reluproof.backends import registry
from reluproof.backends.highs import HighsBackend
from reluproof.backends.registry import backend_names, get_backend, register_backend
from reluproof.ir.errors import InputError


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_backends", {})


def test_names_ignore_case_and_objects_stand_for_themselves():
    backend = get_backend("highs")
    assert get_backend(" HiGHS ") is get_backend(backend) is backend


def test_an_object_or_a_class_can_be_registered():
    mine = HighsBackend()
    register_backend("Mine", mine)
    register_backend("made", HighsBackend)
    assert get_backend("mine") is mine
    assert isinstance(get_backend("made"), HighsBackend)
    assert {"cbc", "highs", "made", "mine"} <= set(backend_names())


@pytest.mark.parametrize(
    "name, backend, cause",
    [("cbc", HighsBackend, "built in"), ("", HighsBackend, "name"), ("x", object(), "solve")],
)
def test_a_bad_registration_is_refused(name, backend, cause):
    with pytest.raises(InputError, match=cause):
        register_backend(name, backend)


def test_an_unknown_name_gets_the_choices():
    with pytest.raises(InputError, match=r"gurobi.*cbc, highs"):
        get_backend("gurobi")


def test_entry_points_are_loaded_one_by_one(tmp_path, monkeypatch):
    package = tmp_path / "plugin-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(
        "[reluproof.backends]\n"
        "broken = no_such_module:Backend\n"
        "plugged = reluproof.backends.highs:HighsBackend\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert isinstance(get_backend("plugged"), HighsBackend)
    with pytest.raises(InputError, match="no_such_module"):
        get_backend("broken")
