"""XLA's GPU compiler, run for an H100 on a machine that has none. Nothing is executed.

It needs `pip install jax-cuda12-plugin nvidia-cuda-nvcc-cu12`, and is skipped without them.
"""

import jax
import numpy as np
import pytest
from jax.experimental import topologies

from tests.contract.estimators import ALL, each
from tests.contract.test_sweeps import COMMON_SWEEPS, scratch_bytes
from tests.problems import BASE_X, BASE_Y

pytest.importorskip("jax_cuda12_plugin")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("float32")]

# The card's published limits, in the form of XLA's `GpuTargetConfigProto`.
H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version { major: 12 minor: 9 }
dnn_version_info { major: 9 minor: 7 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  clock_rate_ghz: 1.98
  core_count: 132
  fpus_per_core: 128
  device_memory_size: 84929347584
  memory_bandwidth: 3352320000000
  l2_cache_size: 52428800
  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: 2048
  registers_per_block_limit: 65536
  registers_per_core_limit: 65536
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
}
"""


@pytest.fixture(scope="module")
def h100():
    jax.devices()  # This loads the plugin.
    node = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1")
    return jax.sharding.SingleDeviceSharding(node.devices[0])


@each(ALL)
def test_it_compiles_alone_and_mapped_with_its_derivative(estimator, h100):
    def total(X, y):
        return estimator.value(estimator(X, y)).sum()

    def both(tables, y):
        mapped = jax.value_and_grad(total) if estimator.differentiable else total
        return estimator(tables[0], y), jax.vmap(mapped, (0, None))(tables, y)

    shapes = (3, *BASE_X.shape), BASE_Y.shape
    arguments = [jax.ShapeDtypeStruct(shape, np.float32, sharding=h100) for shape in shapes]
    program = jax.jit(both).lower(*arguments).compile().as_text()
    assert "fusion" in program
    assert 'custom_call_target="lapack' not in program


@pytest.mark.parametrize("name", COMMON_SWEEPS)
def test_a_thousand_lanes_need_under_two_gigabytes(name, h100):
    assert scratch_bytes(name, h100) < 2e9
