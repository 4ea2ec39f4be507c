import os
import subprocess
import sys

STEP = """
from sparsedist.kernels.jit import inline

@inline
def step(x):
    return x + {}
"""
KERNEL = """
from sparsedist.kernels.jit import kernel
from sparsedist.toy.steps import step

@kernel
def run(x):
    return step(x)
"""
PROGRAM = """
import sys, sparsedist
sparsedist.__path__.append(sys.argv[1])
from sparsedist.toy.kernels import run
print(run(0))
"""


def test_a_kernel_is_compiled_with_a_message_and_again_only_when_one_of_its_steps_changes(tmp_path):
    (package := tmp_path / "toy").mkdir()
    (package / "kernels.py").write_text(KERNEL)

    def run_with(increment):
        (package / "steps.py").write_text(STEP.format(increment))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", PROGRAM, str(tmp_path)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return int(done.stdout), done.stderr.count("Compiling the toy kernels")

    assert [run_with(1), run_with(1), run_with(2)] == [(1, 1), (1, 0), (2, 1)]
