import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest

from posterity._errors import PosterityError
from posterity._io import storage

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "m.posterity"
    storage.write(path, "earlier")
    return path


@posix
def test_a_kill_during_a_save_leaves_the_earlier_file_whole(saved):
    script = (
        "import os, signal, sys\n"
        "from posterity._io import storage\n"
        "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)\n"
        "storage.write(sys.argv[1], 'later')"
    )
    assert subprocess.run([sys.executable, "-c", script, saved]).returncode == -signal.SIGKILL
    assert storage.read(saved) == "earlier"


@posix
def test_running_out_of_space_leaves_the_earlier_file_whole_and_no_litter(saved):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(PosterityError, match="free space"):
            storage.write(saved, np.ones(2**18))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert storage.read(saved) == "earlier"
    assert list(saved.parent.iterdir()) == [saved]


@posix
def test_permissions_are_those_of_an_ordinary_file_or_of_the_file_replaced(saved):
    ordinary = saved.with_name("ordinary")
    ordinary.touch()
    assert saved.stat().st_mode == ordinary.stat().st_mode
    saved.chmod(0o600)
    storage.write(saved, "later")
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


@posix
def test_a_link_is_written_through(saved):
    link = saved.with_name("link")
    link.symlink_to(saved)
    storage.write(link, "later")
    assert link.is_symlink()
    assert storage.read(saved) == "later"


@posix
def test_a_pipe_receives_the_content_and_stays_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    storage.check_output(pipe)
    with storage.atomic_output(pipe) as temporary:
        temporary.write_text("rows")
    assert os.read(reader, 10) == b"rows"
    os.close(reader)
    assert pipe.is_fifo()


def test_unwritable_outputs_are_refused_beforehand(saved):
    with pytest.raises(PosterityError, match="does not exist"):
        storage.check_output(saved.parent / "absent" / "m")
    with pytest.raises(PosterityError, match="is a folder"):
        storage.check_output(saved.parent)
    with pytest.raises(PosterityError, match="Cannot write"):
        storage.check_output(saved / "m")
    storage.check_output(saved.with_name("new"), inputs=[saved, "-", None])
    assert list(saved.parent.iterdir()) == [saved]


def test_an_input_is_never_an_output_under_any_name(saved):
    alias = saved.with_name("alias")
    os.link(saved, alias)
    with pytest.raises(PosterityError, match="same file"):
        storage.check_output(alias, inputs=[saved])
