"""CSV as spreadsheets save it gives the clean file's result, or a message."""

import numpy as np
import pytest

import reluproof as rp
from reluproof.frontends.instances import read_instances

SAMPLES = "size,weight,label\n0.5,1234.25,1\n-2,0.125,0\n"
INSTANCES = "onnx/a.onnx,p1.vnnlib,116\nb.onnx,p2.vnnlib.gz,30.5\n"


def european(text):
    return text.replace(",", ";").replace("0.", "0,").replace("4.", "4,")


RESAVED = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": european,
    "thousands": lambda text: european(text).replace("1234", "1.234"),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,,\n \n"),
    "title": lambda text: "Results, as of May\n\n" + european(text),
    "padded title": lambda text: "Test set,,\n,,\n" + text,
    "separator hint": lambda text: "sep=|\n" + text.replace(",", "|"),
    "quotes": lambda text: '"' + text.replace(",", '", "').replace("\n", '"\n"') + '"',
    "empty columns": lambda text: "".join(f",{line},\n" for line in text.splitlines()),
    "headings in capitals": lambda text: text.replace("label", " LABEL "),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_resaved_dataset_is_the_same(saved, resave):
    data = rp.load_dataset(saved(resave(SAMPLES)))
    assert data.inputs.tolist() == [[0.5, 1234.25], [-2, 0.125]]
    assert data.labels.tolist() == [1, 0]


@pytest.mark.parametrize("heading", ["", "Model,Property,Timeout (s)\n"])
@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_resaved_instance_list_is_the_same(saved, resave, heading):
    found = read_instances(saved(resave(heading + INSTANCES)))
    assert [(i.onnx, i.vnnlib, i.timeout, i.problem) for i in found] == [
        ("onnx/a.onnx", "p1.vnnlib", 116, None),
        ("b.onnx", "p2.vnnlib.gz", 30.5, None),
    ]


def test_an_instance_is_found_under_a_windows_path_or_compressed(saved, tmp_path):
    (tmp_path / "queries").mkdir()
    packed = saved("", "queries/p.vnnlib.gz")
    (instance,) = read_instances(saved("9,queries\\p.vnnlib,a.onnx\n"))
    assert (instance.locate(instance.vnnlib), instance.timeout) == (packed, 9)


@pytest.mark.parametrize(
    ("text", "options", "labels"),
    [
        ("3,0.5,0.25\n4,0.75,1\n", {}, [3, 4]),
        ("0.5,0.25,cat\n0.75,1,dog\n", {}, ["cat", "dog"]),
        ("0.5 0.25\n0.75 1\n", {}, None),
        (",0,1,label\n0,0.5,0.25,3\n1,0.75,1,4\n", {}, [3, 4]),
        ("a,kind,b\n0.5,3,0.25\n0.75,4,1\n", {"label_column": "Kind"}, [3, 4]),
        ("0.5,3,0.25\n0.75,4,1\n", {"label_column": "1"}, [3, 4]),
        ("a,b,class,notes\nmm,kg,,\n0.5,0.25,3,ok\n0.75,1,4,\n", {}, [3, 4]),
        ('Run,2024,,\na,b,y,\n"0,5","0,25",3\n"0,75",1,4\n', {}, [3, 4]),
        ("0.5,0.25\n0.75,1\n", {"labels": [3, 4]}, [3, 4]),
    ],
)
def test_the_column_of_labels_is_found(saved, text, options, labels):
    data = rp.load_dataset(saved(text), **options)
    assert data.inputs.tolist() == [[0.5, 0.25], [0.75, 1]]
    assert (None if data.labels is None else data.labels.tolist()) == labels


@pytest.mark.parametrize("label_first", [True, False])
def test_rows_of_pixels_are_bytes(saved, label_first):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 16))
    pixels[:, [0, -1]] = 0
    rows = np.insert(pixels, 0 if label_first else 16, [7, 2, 1], axis=1)
    data = rp.load_dataset(saved("\n".join(",".join(map(str, row)) for row in rows)))
    assert data.inputs.dtype == np.uint8 and np.array_equal(data.inputs, pixels)
    assert data.labels.tolist() == [7, 2, 1]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("label,a\n1,1.234.567\n0,2\n", [1234567, 2]),
        ("label,a\n1,1e-3\n0,+.5\n", [0.001, 0.5]),
        ("label;a\n1;1,234\n0;-2,5E1\n", [1.234, -25]),
        ("label,a\n1,\N{MINUS SIGN}1\n0,1 000.5\n", [-1, 1000.5]),
    ],
)
def test_each_spelling_of_a_number_has_its_value(saved, text, values):
    assert rp.load_dataset(saved(text)).inputs.ravel().tolist() == values


def test_small_counts_are_not_taken_for_pixels(saved):
    assert rp.load_dataset(saved("label,age,weight\n1,30,180\n")).inputs.dtype == np.float64


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,0.5,2\n0,0.25,3\n", "columns 0 and 2 could both be the labels"),
        ("label;a\n1;0,5\n0;0.25\n", "line 2 has a decimal comma .* line 3 a decimal point"),
        ("label;a\n1;1.234\n0;17\n", "line 2: 1.234 may have decimals or a thousands separator"),
        ('label,a\n1,"1,234"\n', "line 2: 1,234 may have"),
        ("1,#DIV/0!,0.5\n0,0.5,0.5\n", "line 1, column 2: found '#DIV/0!'"),
        ("1,0.5,nan\n0,0.5,0.5\n", "line 1, column 3: found 'nan'"),
        ("1,0.5\n0,0.5,0.5,0.5,0.5\n", "line 1, column 3: found nothing"),
        ("label,a,b\n1,0.5,0.5\n,0.5,0.5\n", "line 3, column 1: found nothing where a label"),
        ("label,a,b\n1,0.5,0.5\nTotal,0.5,0.5\n", "line 3: remove this row of totals"),
        ("label,a,b\n1,0,5,0,25\n", "more cells than headings"),
        ("label,a,b\n1,1_0,0.5\n0,2,0.5\n", "line 2, column 2: found '1_0'"),
        ('label,a,b\n1,"1;2",0.5\n0,2,0.5\n', "line 2, column 2: found '1;2'"),
        ("label,a,b\n", "no line holds"),
        (SAMPLES.encode("utf-16"), "not UTF-8"),
        ("", "empty"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(rp.InputError, match=f"table.csv.*{message}"):
        rp.load_dataset(saved(text))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("3\n4\n", [3, 4]),
        ("3,4\n", [3, 4]),
        ("label;3;4\n", [3, 4]),
        ("y\n3\n4\n", [3, 4]),
        ("Test set\n\nLabel\n3\n4\n", [3, 4]),
        ("Test set, May\nid;class\n0;cat\n1;dog\n", ["cat", "dog"]),
        ("y\nn\n", ["y", "n"]),
        ("target\ntarget\n", ["target", "target"]),
    ],
)
def test_a_list_of_labels_may_have_a_title_and_a_heading(saved, text, labels):
    samples = saved("0.5,0.25\n0.75,1\n")
    assert rp.load_dataset(samples, labels=saved(text, "y.csv")).labels.tolist() == labels


def test_a_heading_with_no_labels_under_it_is_refused(saved):
    with pytest.raises(rp.InputError, match=r"y\.csv: there is a heading but no label"):
        rp.load_dataset(saved("0.5,0.25\n"), labels=saved("Test set\nlabel\n", "y.csv"))
