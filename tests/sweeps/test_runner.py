"""Devices, hosts, interruption and progress, in real processes where that matters."""

import io
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

import scalefx as sfx
from scalefx.sweeps import progress
from tests.sweeps.worker import X, command, sweep

ON_CPU = os.environ | {"JAX_PLATFORMS": "cpu"}


def assert_close(grid, expected):
    np.testing.assert_array_equal(grid.status, expected.status)
    np.testing.assert_allclose(grid.curves[:, :2], expected.curves[:, :2], rtol=1e-5)


def test_two_and_four_devices_match_one(tmp_path):
    environment = ON_CPU | {"JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run(command("devices", tmp_path / "grids"), env=environment, check=True)
    grids = sfx.load(tmp_path / "grids")
    assert [grid.device for grid in grids.values()] == ["2 x cpu", "4 x cpu", "4 x cpu"]
    for grid in grids.values():
        assert_close(grid, sweep(batch_size=grid.batch_size))


def two_hosts(folder, *second_also):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    processes = [
        subprocess.Popen(
            command("hosts", folder / str(index), "--port", port, "--process", index, *also),
            env=ON_CPU,
        )
        for index, also in enumerate([(), second_also])
    ]
    try:
        return [process.wait(timeout=120) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_each_of_two_hosts_returns_the_whole_grid(tmp_path):
    assert two_hosts(tmp_path) == [0, 0]
    for process in "01":
        results = sfx.load(tmp_path / process)
        assert_close(results["grid"], sweep())
        np.testing.assert_allclose(results["stats"].scale, X.std(axis=0), rtol=1e-6)
        assert "differ in their steps" in results["refusal"]


def test_when_one_host_is_killed_the_other_fails(tmp_path):
    survivor, killed = two_hosts(tmp_path, "--signal", "SIGKILL", "--span", 2)
    assert killed == -signal.SIGKILL and survivor != 0
    assert not (tmp_path / "0").exists()


def test_ctrl_c_stops_a_sweep_that_would_take_hours():
    arguments = command("endless", "-", "--signal", "SIGINT", "--span", 12)
    stopped = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
    assert "signalled" in stopped.stdout and "KeyboardInterrupt" in stopped.stderr


@pytest.mark.parametrize(("terminal", "notebook"), [(True, False), (False, True), (False, False)])
def test_the_bar_shows_on_a_terminal_or_in_a_notebook(terminal, notebook, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    if notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    sweep()
    assert ("%|" in stream.getvalue()) == (terminal or notebook)
