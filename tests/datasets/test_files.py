import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pooch
import pytest
from PIL import Image
from scipy.io import savemat

import reluproof as rp
from reluproof.frontends import downloads

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 4, 5), np.uint8)
LABELS = np.array([2, 0, 1])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_read(source, **options):
    data = rp.load_dataset(source, **options)
    assert data.inputs.dtype == np.uint8 and np.array_equal(data.inputs, IMAGES)
    assert data.labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    "names", [("images", "labels"), ("X", "y"), ("x_test", "y_test"), ("arr_0", "arr_1")]
)
def test_npz(names):
    np.savez("data.npz", **dict(zip(names, (IMAGES, LABELS), strict=True)))
    assert_read("data.npz")


def test_a_file_of_several_splits_needs_one_chosen():
    np.savez("data.npz", x_train=IMAGES[:1], y_train=[0], x_test=IMAGES, y_test=np.eye(3)[LABELS])
    assert_read("data.npz", split="test")
    with pytest.raises(rp.InputError, match="--split"):
        rp.load_dataset("data.npz")


def test_labels_from_a_file_of_their_own(tmp_path):
    np.save("inputs.npy", IMAGES)
    np.save("labels.npy", LABELS[:, None].astype(float))
    (tmp_path / "labels.txt").write_text("Label\n2\n0\n\n1\n")
    (tmp_path / "labels.csv").write_text("file;class\na;2\nb;0\nc;1\n")
    for labels in "labels.npy", "labels.txt", "labels.csv", LABELS:
        assert_read("inputs.npy", labels=labels)
    with pytest.raises(rp.InputError, match="3 inputs but 2 labels"):
        rp.load_dataset("inputs.npy", labels=[1, 2])


def test_idx_finds_its_labels_beside_it(tmp_path):
    images = struct.pack(">4B3I", 0, 0, 8, 3, *IMAGES.shape) + IMAGES.tobytes()
    labels = struct.pack(">4BI3B", 0, 0, 8, 1, 3, *LABELS)
    (tmp_path / "t-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
    (tmp_path / "t-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    assert_read("t-images-idx3-ubyte.gz")
    (tmp_path / "short").write_bytes(images[:-1])
    with pytest.raises(rp.InputError, match="cut short"):
        rp.load_dataset("short")


def test_matlab():
    savemat("data.mat", {"images": IMAGES, "labels": LABELS, "about": {"year": 2020}})
    assert_read("data.mat")


def test_class_folders(tmp_path):
    for name, image in zip(["cat/2.png", "cat/10.PNG", "dog/1.png"], IMAGES, strict=True):
        (tmp_path / "test" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "test" / name)
    (tmp_path / "test" / "cat" / "._2.png").write_text("left by macOS")
    data = rp.load_dataset(tmp_path, split="test")
    assert np.array_equal(data.inputs, IMAGES) and data.labels.tolist() == ["cat", "cat", "dog"]
    assert data[1:].names == ("cat/10.PNG", "dog/1.png") and data[2][1] == "dog"


def test_one_image_is_one_unlabelled_sample():
    Image.new("RGB", (5, 4), (0, 0, 0)).save("a.jpg")
    data = rp.load_dataset("a.jpg")
    assert data.inputs.shape == (1, 4, 5, 3) and data.labels is None
    Image.new("RGBA", (5, 4), (9, 9, 9, 100)).save("a.png")
    with pytest.raises(rp.InputError, match="transparent"):
        rp.load_dataset("a.png")


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.mat", "a.png", "a.csv.gz"])
def test_a_damaged_or_missing_file_gets_one_line(tmp_path, name):
    with pytest.raises(rp.InputError, match=f"^{name}: cannot read"):
        rp.load_dataset(name)
    (tmp_path / name).write_bytes(b"not what the name says")
    with pytest.raises(rp.InputError, match=f"^{name}: [^\n]*damaged[^\n]*$"):
        rp.load_dataset(name)


def test_pickles_are_never_loaded():
    np.savez("data.npz", inputs=IMAGES, labels=np.array(["a", None, "c"], object))
    with pytest.raises(rp.InputError, match="pickled"):
        rp.load_dataset("data.npz")


PUBLISHED = "datasets/mnist/mnist_int_test.mat"


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A folder that a loopback server publishes in place of the real host."""
    file = tmp_path / "host" / PUBLISHED
    file.parent.mkdir(parents=True)
    savemat(file, {"images": IMAGES, "labels": LABELS})
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(downloads, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setitem(
            downloads.SHA256, PUBLISHED, hashlib.sha256(file.read_bytes()).hexdigest()
        )
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("RELUPROOF_DATA", raising=False)
        yield tmp_path / "host"
        server.shutdown()


def test_a_named_dataset_is_downloaded_once(host):
    assert_read("MNIST", split="test")
    (host / PUBLISHED).unlink()
    assert np.array_equal(rp.load_dataset("mnist").test.images, IMAGES / 255)
    with pytest.raises(rp.InputError, match=r"could not download .*train.*RELUPROOF_DATA"):
        rp.load_dataset("mnist", split="train")


def test_a_download_with_the_wrong_hash_is_not_kept(host, tmp_path):
    (host / PUBLISHED).write_bytes(b"something else")
    with pytest.raises(rp.InputError, match="SHA-256 is wrong"):
        rp.load_dataset("mnist")
    assert not list((tmp_path / "cache").rglob("*.mat"))


def test_a_local_folder_replaces_the_download(host, tmp_path, monkeypatch):
    local = host.rename(tmp_path / "local")
    monkeypatch.setenv("RELUPROOF_DATA", str(local))
    assert_read("mnist")
    (local / PUBLISHED).write_bytes(b"something else")
    with pytest.raises(rp.InputError, match="SHA-256 is wrong"):
        rp.load_dataset("mnist")
    with pytest.raises(rp.InputError, match=r"has no datasets/cifar10"):
        rp.load_dataset("cifar10")
