"""Cases for JAX's adapter, on the CPU; see adapter_cases.py."""

import os
import pickle
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from adapter_cases import Spy, run_cases
from jax.experimental import serialize_executable
from jax.experimental.custom_partitioning import custom_partitioning

SPY = Spy()
X = np.arange(16, dtype=np.float32).reshape(4, 4)


def step(factor: str = "2") -> Any:
    def loss(x: Any) -> Any:
        return jnp.sort(jnp.tanh(x / 9) @ x * float(factor)).sum()

    return jax.jit(jax.grad(loss))(X).tolist()


def eager() -> Any:
    return jnp.linalg.inv(jnp.cumsum(X, 1) + jnp.eye(4)).tolist()


def large_constant(middle: str) -> Any:
    table = np.zeros(1000, np.float32)
    table[500] = float(middle)
    return float(jax.jit(lambda x: (x * table).sum())(np.float32(1)))


def on_devices(order: str) -> Any:
    mesh = jax.sharding.Mesh(np.array([jax.devices()[int(one)] for one in order]), "rows")
    rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    result = jax.jit(lambda x: x - x.sum(0), in_shardings=rows, out_shardings=rows)(X)
    return {shard.device.id: shard.data.tolist() for shard in result.addressable_shards}


def scope(name: str) -> Any:
    compiled = jax.jit(jax.named_scope(name)(lambda x: jnp.sin(x))).lower(X).compile()
    return [f"/{name}/sin" in compiled.as_text(), compiled.cost_analysis()]


def exported() -> Any:
    compiled = jax.jit(lambda x: jnp.cos(x) @ x).lower(X).compile()
    saved = pickle.dumps(serialize_executable.serialize(compiled))
    load: Any = serialize_executable.deserialize_and_load
    return load(*pickle.loads(saved), execution_devices=jax.devices()[:1])(X).tolist()


def callback(added: str) -> Any:
    call = jax.jit(lambda x: jax.pure_callback(lambda y: np.asarray(y) + int(added), x, x))
    return float(call(X)[0, 0])


def partitioned(added: str) -> Any:
    """XLA calls `partition` while it compiles, so the graph does not show what that returns."""
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "rows")
    rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    function: Any = custom_partitioning(lambda x: x)
    function.def_partition(
        partition=lambda *_: (mesh, lambda x: x + int(added), rows, (rows,)),
        sharding_rule="i j -> i j",
    )
    return float(np.asarray(jax.jit(function, in_shardings=rows)(X))[0, 0])


def with_variable(setting: str) -> Any:
    with mock.patch.dict(os.environ, [setting.split("=", 1)]):
        return step()


def on_one_core() -> Any:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        return step()
    finally:
        os.sched_setaffinity(0, cores)


def dumped() -> Any:
    jax.jit(lambda x: x * 5, compiler_options={"xla_dump_to": "dump"})(X)
    return any(Path("dump").iterdir())


def cache_off() -> Any:
    with jax._src.config.enable_compilation_cache(False):
        return step()


def damaged(now: str) -> Any:
    SPY.damage = {"executable": b"rubbish", "seconds": b"1"} if now == "yes" else {}
    return step("7")


def slow() -> Any:
    """JAX's own folder takes only what needs a second to compile."""
    SPY.delay = 1.1
    try:
        return step("11")
    finally:
        SPY.delay = 0


def own_hits() -> Any:
    events: list[str] = []
    jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
    return [step("11"), events.count("/jax/compilation_cache/cache_hits")]


def cuda_tools(content: str) -> Any:
    Path("cuda/bin").mkdir(parents=True, exist_ok=True)
    Path("cuda/bin/ptxas").write_text(content)
    return sys.modules["cubind_frameworks.jax"]._cuda_tools("cuda")


def rank(port_and_rank: str) -> Any:
    port, index = port_and_rank.split(",")
    jax.config.update("jax_cpu_collectives_implementation", None)
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        2,
        int(index),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    return step()


if __name__ == "__main__":
    run_cases(SPY, globals())
