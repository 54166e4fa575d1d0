"""The doctor, container limits, and what a run says where MXNet will not load."""

import math
import subprocess
import sys
from pathlib import Path

import pytest
from made_up import empty_run
from running import REAL, cli

from rnnbench.measure.environment import advice, doctor, host


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_a_sound_environment_passes():
    done = cli("doctor", REAL)
    assert done.returncode == 0
    for subject in (
        "Python",
        "NumPy",
        "MXNet: 1.9.1",
        "oneDNN: built in",
        "GPUs",
        "Threads",
        "Load",
    ):
        assert subject in done.stdout


def test_doctor_and_a_run_give_the_same_fix_for_a_missing_library(tmp_path):
    error = "raise OSError('libquadmath.so.0: cannot open shared object file')"
    write(
        {
            "site/mxnet/__init__.py": error,
            "site/mxnet_cu112-1.9.1.dist-info/METADATA": "Name: mxnet-cu112\nVersion: 1.9.1",
        }
    )
    examined, ran = (
        cli(x, REAL, PYTHONPATH=str(tmp_path / "site")) for x in ("doctor", "--shape 1,1,1")
    )
    assert (examined.returncode, ran.returncode) == (2, 2)
    assert "apt-get install libquadmath0" in examined.stdout
    assert "apt-get install libquadmath0" in ran.stderr
    assert "pip uninstall mxnet mxnet-cu112" in examined.stdout
    assert not list(tmp_path.glob("rnnbench-results/*"))


def test_an_interpreter_without_mxnet_is_told_what_to_do():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    done = cli("--shape 1,1,1 --python bare", REAL)
    assert done.returncode == 2
    assert "mxnet is not installed" in done.stderr
    assert "pip install mxnet==1.9.1" in done.stderr


@pytest.mark.parametrize(
    ("message", "fix"),
    [
        ("OSError: libgomp.so.1: cannot open", "libgomp1"),
        ("OSError: libcudnn.so.8: cannot open", "cuDNN and NCCL"),
        ("ModuleNotFoundError: No module named 'distutils'", "pip install setuptools"),
        ("AttributeError: `np.PZERO` was removed in the NumPy 2.0 release", "numpy<2"),
        ("something else", "reinstall"),
    ],
)
def test_each_load_failure_has_its_fix(message, fix):
    assert fix in advice.load_failure("mxnet", message)


def test_numpy_2_too_many_threads_and_load_are_flagged(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    checks = [
        *doctor.package_checks({"numpy": "2.1.0"}),
        *doctor.machine_checks(empty_run().environment, 1.5),
    ]
    levels = {check.subject: check.level for check in checks}
    assert [levels[x] for x in ("NumPy", "Threads", "Load")] == ["problem", "warning", "warning"]


def test_cgroup_v2_limits_above_our_own_group_count(tmp_path):
    write(
        {
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/step/memory.max": "max",
            "sys/fs/cgroup/job/step/cpu.max": "max 100000",
            "sys/fs/cgroup/job/memory.max": "1000",
            "sys/fs/cgroup/job/memory.current": "700",
            "sys/fs/cgroup/job/memory.stat": "anon 500\ninactive_file 150\nactive_file 50\n",
            "sys/fs/cgroup/job/cpu.max": "150000 100000",
        }
    )
    groups = host.control_groups(tmp_path)
    assert (host.container_headroom(groups), host.cpu_quota(groups)) == (500, 1.5)


def test_cgroup_v1_limits_count(tmp_path):
    write(
        {
            "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "2000",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "500",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
        }
    )
    groups = host.control_groups(tmp_path)
    assert (host.container_headroom(groups), host.cpu_quota(groups)) == (1500, math.inf)


@pytest.mark.parametrize(
    ("core", "generation"),
    [
        ("cpu family\t: 25\nmodel\t\t: 17\nmodel name\t: AMD EPYC\n", "family 25, model 17"),
        ("CPU implementer\t: 0x41\nCPU part\t: 0xd0c\n", "implementer 0x41, part 0xd0c"),
        ("", ""),
    ],
)
def test_a_cpus_generation_is_read_once_for_all_its_cores(core, generation):
    assert host.cpu_generation(core * 2) == generation


def test_a_quota_is_found_whatever_the_order_of_its_controllers(tmp_path):
    folder = "sys/fs/cgroup/cpu,cpuacct/docker/abc"
    write(
        {
            "proc/self/cgroup": "3:cpuacct,cpu:/docker/abc\n",
            f"{folder}/cpu.cfs_quota_us": "50000",
            f"{folder}/cpu.cfs_period_us": "100000",
            f"{folder}/cpu.stat": "nr_periods 90\nnr_throttled 7\n",
        }
    )
    groups = host.control_groups(tmp_path)
    assert (host.cpu_quota(groups), host.throttled_periods(groups)) == (0.5, 7)
