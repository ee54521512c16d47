"""What one program answered on one workload, and the JSON file that keeps it."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field

from measure import Usage

VERSION = 1


@dataclass
class Answer:
    instance: str
    verdict: str
    seconds: float
    decided: bool  # and optimal, where an optimum was asked for
    proof: str | None = None
    certificate: str | None = None  # the path of the file
    model: str | None = None
    distance: float | None = None
    faults: list[str] = field(default_factory=list)  # what contradicts it


@dataclass
class Run:
    label: str
    usage: Usage
    answers: list[Answer]

    @property
    def open(self):
        return sum(not answer.decided for answer in self.answers)

    @property
    def faults(self):
        return [f"{each.instance}: {fault}" for each in self.answers for fault in each.faults]

    @property
    def counts(self):
        counts = Counter(answer.verdict for answer in self.answers)
        return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())


def save(path, settings, runs):
    content = {"version": VERSION, "settings": settings, "runs": list(map(asdict, runs))}
    path.write_text(json.dumps(content))


def load(path):
    content = json.loads(path.read_text())
    if not isinstance(content, dict) or content.get("version") != VERSION:
        raise SystemExit(f"{path}: not benchmark results of version {VERSION}")
    return [
        Run(run["label"], Usage(**run["usage"]), [Answer(**answer) for answer in run["answers"]])
        for run in content["runs"]
    ]
