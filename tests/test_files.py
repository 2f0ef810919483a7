import os
import stat

import pytest

from rhocalc import RhoError
from rhocalc.files import replacing


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("wanted", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_even_while_it_is_written(tmp_path, wanted):
    (path := tmp_path / "samples.csv").write_text("old")
    path.chmod(wanted)
    with replacing(path) as scratch:
        scratch.write_text("new")
        assert mode(scratch) == wanted
    assert (path.read_text(), mode(path)) == ("new", wanted)


def test_the_new_contents_are_synced_before_the_rename(tmp_path, monkeypatch):
    (path := tmp_path / "state").write_text("old")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.pread(file, 9, 0), path.read_text())))
    with replacing(path) as scratch:
        scratch.write_text("new")
    assert synced == [(b"new", "old")]


def test_a_link_is_followed_and_the_longest_name_works(tmp_path):
    (link := tmp_path / "link").symlink_to(target := tmp_path / ("x" * 255))
    with replacing(link) as scratch:
        scratch.write_text("new")
    assert link.is_symlink() and target.read_text() == "new"


def test_a_named_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with replacing(pipe) as scratch:
            scratch.write_text("spike")
        assert reader.read() == "spike" and pipe.is_fifo()


def test_an_input_is_refused_under_another_name(tmp_path):
    (model := tmp_path / "model.rho").write_text("Nil")
    (tmp_path / "alias").hardlink_to(model)
    with pytest.raises(RhoError, match="would overwrite the input"), replacing(tmp_path / "alias", [model]):
        pytest.fail("it was opened")
