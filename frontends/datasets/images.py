"""Image files, and folders of them with one subfolder for each class."""

import io
import re
import warnings
from pathlib import Path

import numpy as np

from reluproof.frontends.limits import check_bytes, check_tensor_size, read_bytes
from reluproof.ir.arrays import Array
from reluproof.ir.errors import InputError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")


def read_image(path: Path) -> Array:
    """(height, width) if it is grey, and otherwise (height, width, 3)."""
    from PIL import Image

    content = io.BytesIO(read_bytes(path))
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(content, formats=("PNG", "JPEG", "BMP"))
        check_tensor_size((*image.size, 4), f"{path}: the image")
        if image.has_transparency_data and np.asarray(image.convert("RGBA"))[..., 3].min() < 255:
            raise InputError(f"{path}: the image is partly transparent; give it a background")
        if image.mode.startswith("I"):
            return np.asarray(image)
        return np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path}: the image is larger than the limit on pixels") from None
    except (OSError, SyntaxError, ValueError):
        raise InputError(f"{path}: not a PNG, JPEG or BMP image, or a damaged one") from None


def read_folder(folder: Path) -> tuple[Array, list[str] | None, list[str]]:
    """The images, the names of their class folders if they are in any, and their own names."""
    found = (file.relative_to(folder) for file in _image_files(folder))
    files = sorted(found, key=lambda file: _natural_order(file.as_posix()))
    if not files:
        raise InputError(f"{folder}: the folder holds no PNG, JPEG or BMP images")
    depths = {len(file.parts) for file in files}
    if depths not in ({1}, {2}):
        raise InputError(
            f"{folder}: put every image in the folder itself, or every one in a subfolder named "
            "after its class; for a subfolder such as test, pass split= (--split)"
        )
    images: list[Array] = []
    for file in files:
        images.append(image := read_image(folder / file))
        check_bytes(len(files) * image.nbytes, f"{folder}: the decoded dataset")
        if (image.shape[:2], image.dtype) != (images[0].shape[:2], images[0].dtype):
            raise InputError(
                f"{folder / file} is {image.shape[:2]} {image.dtype} but {files[0]} is "
                f"{images[0].shape[:2]} {images[0].dtype}; give all images the network's size"
            )
    if any(image.ndim == 3 for image in images):
        images = [np.dstack([image] * 3) if image.ndim == 2 else image for image in images]
    labels = [file.parts[0] for file in files] if depths == {2} else None
    return np.stack(images), labels, [file.as_posix() for file in files]


def _image_files(folder: Path, depth: int = 3) -> list[Path]:
    files = []
    for entry in folder.iterdir():
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if entry.is_dir():
            files += _image_files(entry, depth - 1) if depth > 1 else []
        elif entry.suffix.lower() in IMAGE_SUFFIXES:
            files.append(entry)
    return files


def _natural_order(name: str) -> list[int | str]:
    """Puts 2.png before 10.png."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
