"""The compiler and the cache."""

import os
import subprocess
import sys

import pytest

from rnnbench.kernel import build

SOURCE = "int answer(void) { return ANSWER; }"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CC", "gcc -DANSWER=42")
    return tmp_path / "rnnbench/kernels"


def test_a_kernel_is_compiled_once_for_each_source_compiler_and_cpu(cache, monkeypatch):
    assert build.load(SOURCE).answer() == 42
    [first] = cache.iterdir()
    made = first.stat().st_ino, first.stat().st_mtime_ns
    assert (
        build.load(SOURCE).answer() == 42
        and (first.stat().st_ino, first.stat().st_mtime_ns) == made
    )
    assert build.load(SOURCE.replace("ANSWER", "1")).answer() == 1
    monkeypatch.setenv("CC", "gcc -DANSWER=7")
    assert build.load(SOURCE).answer() == 7
    assert "__SSE2__" in build.compiler().identity
    assert len(list(cache.iterdir())) == 3 and cache.stat().st_mode & 0o777 == 0o700


def test_a_damaged_kernel_is_compiled_again(cache):
    code = f"from rnnbench.kernel.build import load; print(load({SOURCE!r}).answer())"
    subprocess.run([sys.executable, "-c", code], check=True)
    [library] = cache.iterdir()
    library.write_bytes(library.read_bytes()[:5000])
    assert subprocess.check_output([sys.executable, "-c", code]) == b"42\n"


def test_several_processes_may_compile_at_once(cache):
    code = f"from rnnbench.kernel.build import load; exit(load({SOURCE!r}).answer())"
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(4)]
    assert [each.wait() for each in processes] == [42] * 4
    assert {each.suffix for each in cache.iterdir()} == {".so"}


@pytest.mark.parametrize("fault", ["shared", "another's", "a file"])
def test_a_cache_that_is_not_the_users_alone_is_not_used(cache, fault, monkeypatch):
    cache.parent.mkdir()
    cache.touch() if fault == "a file" else cache.mkdir()
    if fault == "shared":
        cache.chmod(0o777)
    if fault == "another's":
        monkeypatch.setattr(os, "getuid", lambda: cache.stat().st_uid + 1)
    assert build.load(SOURCE).answer() == 42
    assert not list(cache.parent.rglob("*.so"))


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"CC": "", "PATH": ""}, "there is no C compiler"),
        ({"CC": "'gcc"}, "CC is not a command"),
        ({"CC": "false"}, "false failed"),
        ({"CC": "gcc"}, "gcc failed.*ANSWER"),
    ],
)
def test_a_missing_or_broken_compiler_is_named_with_the_cure(variables, cause, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(build.NoCompiler, match=f"{cause}.*install GCC"):
        build.load(SOURCE)
