"""A full disk and a closed pipe, as a whole process meets them."""

import resource
import subprocess
import sys

import pytest

RHOCALC = [sys.executable, "-B", "-m", "rhocalc"]  # the limit on file size would cut bytecode files short


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run plastic_pair --until 9 --out", "good.csv"),
        ("run plastic_pair --until 9 --events", "good.csv"),
        ("run plastic_pair --until 9 --save", "good.json"),
        ("explore plastic_pair --out", "good.drn"),
        ("explore plastic_pair --out", "good.mtx"),
    ],
)
def test_a_full_disk_leaves_the_old_file(tmp_path, command, name):
    (tmp_path / name).write_text("good")
    done = subprocess.run(
        [*RHOCALC, *command.split(), name],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert done.returncode == 1 and f"error: cannot write {name}" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "good"}


def test_a_closed_pipe_ends_a_run_quietly(tmp_path):
    (tmp_path / "chatty.rho").write_text(
        'new a, out(`rho:io:stdout`) in { a!!() | for (_ <= a) { out!("spike") } }'
    )
    call = [*RHOCALC, "run", "chatty.rho", "--out", "samples.csv"]
    with subprocess.Popen(call, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"spike\n"
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert [path.name for path in tmp_path.iterdir()] == ["chatty.rho"]
