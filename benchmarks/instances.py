"""Runs on a VNN-COMP benchmark, held against the competitors' verdicts."""

import csv
import gzip
import json
import shlex
import sys
from dataclasses import dataclass

from measure import Usage, measure, reluproof
from runs import Answer, Run

VERIFY = (
    f"{shlex.quote(sys.executable)} -m reluproof verify {{vnnlib}} --network {{onnx}} "
    "--timeout {timeout} --jobs 1"
)
_DECIDED = ("sat", "unsat")
_VERDICTS = (*_DECIDED, "unknown", "timeout", "timed-out")
_GRACE_SECONDS = 2


@dataclass(frozen=True)
class Instances:
    benchmark: str
    every: int = 1

    def run(self, label, flags, setting):
        """All instances in one `reluproof suite`."""
        folder, lines = setting.new_folder(), self._lines(setting)
        with open(folder / "instances.csv", "w", newline="") as file:
            csv.writer(file).writerows(line[:3] for line in lines)
        output, usage = reluproof(
            "suite", folder / "instances.csv", "--out", folder / "results.csv", "--json", *flags
        )
        answers = []
        for line, row in zip(lines, json.loads(output)["rows"], strict=True):
            answer = _answer(line, row["verdict"], row["seconds"], row["reason"])
            answer.proof = row["proof"]
            if row["verdict"] == "unsat" and row["file"]:
                answer.certificate = str(folder / row["file"])
            answers.append(answer)
        return Run(label, usage, answers)

    def run_each(self, label, template, setting):
        """One process for each instance, which gets uncompressed files as in the competition."""
        folder, total, answers = setting.new_folder(), Usage(), []
        for line in self._lines(setting):
            onnx, vnnlib, timeout, _ = line
            if vnnlib.suffix == ".gz":
                packed, vnnlib = vnnlib, folder / vnnlib.stem
                vnnlib.write_bytes(gzip.decompress(packed.read_bytes()))
            values = {"onnx": onnx, "vnnlib": vnnlib, "timeout": f"{timeout:g}"}
            command = [word.format(**values) for word in shlex.split(template)]
            process, usage = measure(command, kill_after=timeout + _GRACE_SECONDS)
            said = (text.strip().lower() for text in process.stdout.splitlines())
            verdict = next((word for word in said if word in _VERDICTS), "error")
            verdict = "timeout" if usage.seconds > timeout else verdict
            answers.append(_answer(line, verdict, usage.seconds, process.stderr.strip()[-200:]))
            total += usage
        return Run(label, total, answers)

    def _lines(self, setting):
        """The model, the query, the time limit and the expected verdict."""
        folder = setting.data / "vnncomp" / self.benchmark
        with open(folder / "expected.csv", newline="") as file:
            expected = {
                (row["onnx"], row["vnnlib"]): row["verdict"] for row in csv.DictReader(file)
            }
        with open(folder / "instances.csv", newline="") as file:
            lines = list(csv.reader(file))[:: self.every * setting.every]
        return [
            (folder / m, folder / q, min(float(limit), setting.time_limit), expected[m, q])
            for m, q, limit in lines
        ]


def _answer(line, verdict, seconds, reason):
    onnx, vnnlib, _, expected = line
    name = f"{onnx.name} {vnnlib.name}"
    answer = Answer(name, verdict, seconds, verdict in _DECIDED, model=str(onnx))
    if answer.decided and expected in _DECIDED and verdict != expected:
        answer.faults.append(f"{verdict}, but {expected} is expected")
    if verdict == "error":
        answer.faults.append(f"error: {reason}")
    return answer
