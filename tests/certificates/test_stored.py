"""Certificates saved in each version of the format stay valid."""

from pathlib import Path

import pytest
from certificates.proofs import KINDS, kind_of

import reluproof as rp
from reluproof.frontends.certificate import VERSION, read_certificate


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_certificate_is_accepted(version, kind):
    path = Path(__file__).with_name(f"version{version}") / f"{kind.replace(' ', '_')}.cert"
    result = rp.check_certificate(path, rp.load_network(path.with_suffix(".json")))
    assert result.valid, result.reason
    assert result.note == {"kind": kind}
    assert kind_of(*read_certificate(path)[0].proofs) == kind
