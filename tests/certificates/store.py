"""Stores a certificate of each kind in the present format: python tests/certificates/store.py

Run it when the format gets a new version. The folders of released versions never change.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from certificates.proofs import KINDS, proved

import reluproof as rp
from reluproof.frontends.certificate import VERSION, write_certificate

if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version{VERSION}")
    folder.mkdir(exist_ok=True)
    for kind in KINDS:
        (claim, certificate), path = proved(kind, 0), folder / kind.replace(" ", "_")
        rp.save_network(claim.subject.network, path.with_suffix(".json"))
        with path.with_suffix(".cert").open("wb") as file:
            write_certificate(certificate, file, {"kind": kind})
