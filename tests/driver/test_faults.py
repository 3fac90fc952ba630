"""The CUDA calls of a few jobs fail in turn, as in tests/faults, but without a GPU."""

import pytest

from tests.driver.stand_in import install
from tests.faults.test_failing_calls import sweep
from tests.support import Runner

pytestmark = pytest.mark.unsanitized


@pytest.mark.parametrize("name", ["channels", "refraction", "batches"])
def test_cuda_calls(tmp_path, monkeypatch, name):
    for variable, value in install(tmp_path).items():
        monkeypatch.setenv(variable, value)
    with Runner(tmp_path, "cuda") as runner:
        sweep(runner, name, ["cuda"])
