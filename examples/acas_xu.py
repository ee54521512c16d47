"""Decide an ACAS Xu property, and save a proof that anyone can re-check without a solver.

    python acas_xu.py ACASXU_run2a_1_1_batch_2000.onnx prop_3.vnnlib

The files are those of VNN-COMP's `acasxu` benchmark; any other model and query will do.
"""

import argparse

import reluproof as rp

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("model")
parser.add_argument("query")
parser.add_argument("--certificate", default="proof.cert")
files = parser.parse_args()

net = rp.load_network(files.model)
result = rp.verify_query(files.query, net, certificate=files.certificate, time_limit=300)
print(result, end="\n\n")

if result.verdict == "sat":
    print("The property is violated here:", result.assignment, sep="\n")
elif result.verdict == "unsat":
    # This needs only the two files, like `reluproof check proof.cert --network MODEL`.
    check = rp.check_certificate(files.certificate, net)
    print(check)
    assert check.valid
