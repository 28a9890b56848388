"""The thread pool, and how many threads it uses."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import build, noise

from graphdsl import *
from graphdsl.backends.cpu.cores import usable_cores

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import os, signal, threading, time
import numpy as np
from graphdsl import *

def network(threads):
    stream = Stream() << InputLayer((512, 64)) << FullyConnectedLayer(64, weights=np.ones((64, 64)))
    return stream.finalize(threads=threads)

def run(network, t):
    assert (network(np.full((512, 64), t, np.float32)) == 64 * t).all()

def threads():
    return set(os.listdir("/proc/self/task"))
"""


def in_a_new_process(code):
    """Returns what it prints. The alarm turns a hang into a failure."""
    command = [sys.executable, "-c", PRELUDE + "signal.alarm(60)\n" + textwrap.dedent(code)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


def test_every_thread_count_gives_the_same_bits(instruction_set):
    branches = ConvolutionLayer(40, 3, padding=1), DepthwiseConvolutionLayer(5, padding=2), ConvolutionLayer(200, 1)
    layers = ConvolutionLayer(48, 3, 2), ConcatLayer(*branches), ConvolutionLayer(300, 3, 2), ActivationLayer("silu")
    stream = build((2, 3, 61, 47), *layers, PoolingLayer("avg"), FullyConnectedLayer(500), SoftmaxLayer())
    x = noise((2, 3, 61, 47))
    results = {stream.finalize(instruction_set, threads=n)(x).tobytes() for n in (1, 2, 2, 3, 7)}
    assert len(results) == 1


def test_many_callers_share_one_network():
    network = build((512, 64), FullyConnectedLayer(64, weights=np.ones((64, 64)))).finalize(threads=2)

    def wrong_results(t):
        x = np.full((512, 64), t, np.float32)
        return sum((network(x) != 64 * t).any() for _ in range(200))

    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(wrong_results, range(1, 9))) == [0] * 8


@linux_only
def test_networks_share_the_workers_which_sleep_when_idle():
    assert (
        in_a_new_process("""
        before = threads()
        for _ in range(3):
            run(network(4), 1)
        time.sleep(1)
        print(*(open(f"/proc/self/task/{task}/stat").read().split()[2] for task in threads() - before))
    """)
        == ["S"] * 3
    )


@linux_only
def test_a_forked_child_gets_workers_of_its_own_even_during_a_run():
    assert (
        in_a_new_process("""
        shared, stop = network(2), threading.Event()
        def keep_running():
            while not stop.is_set():
                run(shared, 1)
        threading.Thread(target=keep_running, daemon=True).start()
        for _ in range(5):
            time.sleep(0.01)
            if not os.fork():
                signal.alarm(30)
                run(shared, 2)
                os._exit(len(threads()))
            print(os.waitstatus_to_exitcode(os.wait()[1]))
        stop.set()
        run(shared, 3)
    """)
        == ["2"] * 5
    )


@linux_only
def test_affinity_limits_the_default():
    assert in_a_new_process("""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        before = threads()
        run(network(None), 1)
        print(len(threads() - before))
    """) == ["0"]


def cpus(file, values):
    return {f"sys/devices/system/cpu/cpu{cpu}/{file}": str(value) for cpu, value in enumerate(values)}


@pytest.mark.parametrize(
    ("visible", "files", "expected"),
    [
        (32, {}, 32),
        (32, {"sys/fs/cgroup/cpu.max": "200000 100000"}, 2),
        (32, {"sys/fs/cgroup/cpu.max": "max 100000"}, 32),
        (32, {"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        (32, {"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "300000 100000"}, 3),
        (32, {"proc/self/cgroup": "2:memory:/\n1:cpu,cpuacct:/docker/1",
              "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "400000",
              "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000"}, 4),
        (6, cpus("cpu_capacity", [381] * 4 + [1024] * 2), 2),
        (8, cpus("cpu_capacity", [250] * 4 + [850] * 3 + [1024]), 4),
        (4, cpus("topology/thread_siblings_list", ["0,2", "1,3"] * 2), 2),
    ],
)  # fmt: skip
def test_usable_cores(tmp_path, monkeypatch, visible, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(visible)), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == expected


def test_a_child_forked_while_a_graph_is_prepared_collects_garbage():
    assert in_a_new_process("""
        import gc
        def fork(graph):
            if not os.fork():
                os._exit(gc.isenabled())
            print(os.waitstatus_to_exitcode(os.wait()[1]))
        (Stream() << InputLayer((1,))).finalize(mutators=[fork])
    """) == ["1"]
