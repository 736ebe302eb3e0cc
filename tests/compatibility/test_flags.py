"""The flags that the manual shows, which scripts may rely on."""

import re

import pytest

LIMITS = "--timeout --memory-limit"
RUNNING = f"{LIMITS} --device --threads --on-failure --check-condition --no-fusion --seed"
FLAGS = {
    "run": f"{RUNNING} -i --input -o --output",
    "grad": f"{LIMITS} -o --output --wrt --of --suffix --strict",
    "jvp": f"{LIMITS} -o --output --wrt --of --suffix --strict",
    "jacobian": f"{LIMITS} -o --output --wrt --of --batch-dims --mode --strict",
    "hessian": f"{LIMITS} -o --output --wrt --of --batch-dims --strict",
    "vmap": f"{LIMITS} -o --output --shared --axis-name --strict",
    "gradcheck": f"{RUNNING} -i --input --dim --wrt --order",
    "test": RUNNING,
    "bench": f"{RUNNING} -i --input --dim -o --output --json --profile",
    "inspect": f"{LIMITS} --dot --device --plan --dim",
    "compile": f"{LIMITS} -o --output -i --input --dim --name --on-failure --no-fusion",
    "for-onnxruntime": f"{LIMITS} -o --output",
    "fit": f"{RUNNING} --loss -i --input -o --output --wrt --optimizer --steps --lr --momentum",
}


@pytest.mark.parametrize("subcommand", FLAGS)
def test_the_flags_are_still_there(cofactor, subcommand):
    offered = re.findall(r"(?<![\w-])--?[a-z][\w-]*", cofactor(subcommand, "--help").stdout)
    assert set(FLAGS[subcommand].split()) <= set(offered)
