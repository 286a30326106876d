"""A sweep in a process of its own, for tests to kill, to crowd or to spread over devices."""

import argparse
import os
import signal
import sys

import jax
import numpy as np

import scalefx as sfx
from scalefx.sweeps import jobs, runner

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 3)) * [1, 3, 1]
Y = np.sin(X[:, 0]) + X[:, 1] / 3


def sweep(model=None, loss=sfx.squared_error, data=(X, Y), **options):
    settings = {"learning_rates": [1e-3, 1e-2, 30], "steps": 300, "seeds": 3, "batch_size": 16}
    return sfx.sweep(model or sfx.linear(), loss, data, **settings | options)


def signal_at(number, span):
    """Sends this process a signal as it begins its `span`-th span of steps."""
    spans, advance = iter(range(1, 10**9)), jobs.Training.advance

    def counted(*arguments):
        if next(spans) == span:
            print("signalled", flush=True)
            os.kill(os.getpid(), number)
        advance(*arguments)

    jobs.Training.advance = counted


def on_devices():
    cpus = jax.devices("cpu")
    return {
        "two, tiled": sweep(devices=cpus[:2]),
        "four, wide": sweep(devices=cpus, plan="wide"),
        "default, full batch": sweep(batch_size=None, plan="wide"),
    }


def on_hosts(port, process):
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        2,
        process,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=20,
    )
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("rows",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    mine = np.split(X.astype(np.float32), 2)[process]
    rows = jax.make_array_from_process_local_data(sharding, mine)
    results = {"stats": sfx.standard().fit(rows), "grid": sweep()}
    try:
        sweep(steps=300 + process)
    except ValueError as error:
        results["refusal"] = str(error)
    return results


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("task", choices=["resume", "endless", "devices", "hosts"])
    parser.add_argument("path")
    parser.add_argument("--signal", type=signal.Signals.__getitem__)
    for name in ("--span", "--port", "--process"):
        parser.add_argument(name, type=int)
    arguments = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runner.SNAPSHOT_SECONDS = 0
    if arguments.task != "endless":  # so that a short sweep can be killed half way
        jobs.first_pace = jobs.paced = lambda *timings: 30
    if arguments.signal:
        signal_at(arguments.signal, arguments.span)
    if arguments.task == "resume":
        sweep(resume=arguments.path)
    elif arguments.task == "endless":
        sweep(steps=2 * 10**9)
    elif arguments.task == "devices":
        sfx.save(arguments.path, on_devices())
    else:
        sfx.save(arguments.path, on_hosts(arguments.port, arguments.process))


def command(*arguments):
    return [sys.executable, "-m", "tests.sweeps.worker", *map(str, arguments)]


if __name__ == "__main__":
    main()
