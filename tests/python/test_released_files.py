"""Files that release c46421a wrote. Never make them again: users have such files.

They spell attention, key/value caches and quantized weights out in primitives. Beside each is an
archive of inputs, and of the outputs that the release gave.
"""

import gzip
import json
import shlex
from pathlib import Path

import numpy as np
import plait
import pytest

from folders import ROOT
from onnx_models import assert_same
from training_runs import losses, train

RELEASED = ROOT / "tests" / "cases" / "plait" / "released"
NAMES = sorted(path.name.removesuffix(".plait.gz") for path in RELEASED.glob("*.plait.gz"))


def unpack(name):
    Path("old.plait").write_bytes(gzip.decompress((RELEASED / f"{name}.plait.gz").read_bytes()))


def assert_runs_as_released(path, name):
    session, arrays = plait.InferenceSession(path), np.load(RELEASED / f"{name}.npz")
    results = session.run(None, {port.name: arrays[port.name] for port in session.get_inputs()})
    assert_same(results, [arrays[port.name] for port in session.get_outputs()], rtol=1e-4)


def test_there_are_files_of_both_versions(command):
    versions = set()
    for name in NAMES:
        unpack(name)
        whole = Path("old.plait").read_bytes()
        header = json.loads(whole[8 : 8 + int.from_bytes(whole[:8], "little")])
        versions.add(json.loads(header["__metadata__"]["plait"])["version"])
    assert versions == {1, 2}


@pytest.mark.parametrize("name", NAMES)
def test_a_released_file_gives_its_outputs_on_no_slow_path(command, name):
    unpack(name)
    assert_runs_as_released("old.plait", name)
    assert command("show", "old.plait", "--stage", "remarks").stdout == ""


@pytest.mark.parametrize("name", NAMES)
def test_a_released_file_converts_to_one_that_runs_alike(command, name):
    unpack(name)
    command("convert", "old.plait", "-o", "new.plait")
    assert_runs_as_released("new.plait", name)
    assert command("show", "new.plait", "--stage", "remarks").stdout == ""


def test_a_checkpoint_of_a_released_file_with_attention_resumes(command):
    unpack("trained_attention")
    data, checkpoint = (
        shlex.quote(str(RELEASED / f"trained_attention{end}"))
        for end in ("_data.npz", ".safetensors")
    )
    flags = f"--data {data} --resume {checkpoint} --loss mse --lr 0.01 --steps 6 -o out.plait"
    command(*train(flags, "old.plait"))
    np.testing.assert_allclose(losses(), [0.36206487, 0.30660534, 0.49093452], rtol=1e-5)
