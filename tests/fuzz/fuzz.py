"""Coverage-guided fuzzing of one parser, with atheris.

usage: python tests/fuzz/fuzz.py TARGET [libFuzzer options, such as -max_total_time=60]
"""

import logging
import random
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
    from support.fuzz_targets import TARGETS, with_words_replaced

    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTARGET is one of {', '.join(TARGETS)}")
    target, folder = TARGETS[sys.argv[1]], Path(tempfile.mkdtemp(prefix="reluproof-fuzz-"))
    (corpus := folder / "corpus").mkdir()
    for index, seed in enumerate(target.seeds(folder)):
        (corpus / f"seed{index}").write_bytes(seed)
    logging.disable()
    options = ["-timeout=5", "-len_control=0", f"-artifact_prefix={folder}/", *sys.argv[2:]]

    def mutate(content, max_size, seed):
        if seed % 2:
            return atheris.Mutate(content, max_size)
        return with_words_replaced(content, random.Random(seed))[:max_size]

    arguments = [sys.argv[0], str(corpus), *options]
    atheris.Setup(arguments, lambda content: target.run(folder, content), custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
