"""Coverage-guided fuzzing of one parser, with atheris.

usage: python tests/fuzz/fuzz.py TARGET [libFuzzer options, such as -max_total_time=60]
"""

import logging
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import atheris

PARSERS = ("vnnlib", "networks", "native_file", "nnet", "datasets", "instances", "certificate")


def main():
    sys.path.insert(0, str(Path(__file__).parents[1]))
    with atheris.instrument_imports(include=["reluproof"], enable_loader_override=False):
        for parser in PARSERS:
            import_module(f"reluproof.frontends.{parser}")
        import_module("reluproof.certificates")
    from support.fuzz_targets import TARGETS

    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTARGET is one of {', '.join(TARGETS)}")
    target, folder = TARGETS[sys.argv[1]], Path(tempfile.mkdtemp(prefix="reluproof-fuzz-"))
    (corpus := folder / "corpus").mkdir()
    for index, seed in enumerate(target.seeds(folder)):
        (corpus / f"seed{index}").write_bytes(seed)
    logging.disable()
    options = ["-timeout=5", f"-artifact_prefix={folder}/", *sys.argv[2:]]
    atheris.Setup([sys.argv[0], str(corpus), *options], lambda content: target.run(folder, content))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
