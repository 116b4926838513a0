"""The command as a process: start-up, Ctrl-C, pipes and full disks."""

import os
import signal
import subprocess
import sys
import time

import pytest

from mdpkit.cli import terminal
from mdpkit.support.files import replacing

COMMAND = [sys.executable, "-m", "mdpkit"]
MACHINE = ["solve", "example:machine", "--discount", "0.95"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def imports_of(*arguments):
    report = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True)
    assert report.returncode == 0
    return {line.rpartition("|")[2].strip() for line in report.stderr.decode().splitlines()}


def test_only_what_is_needed_is_imported():
    assert not imports_of("--help") & {"numpy", "polars"}
    assert not imports_of(*MACHINE) & {"numba", "matplotlib", "polars", "pyarrow"}


def test_version(mdpkit):
    assert mdpkit("--version").out.startswith("mdpkit 0.")


STUCK = """
import hashlib, sys, polars
from mdpkit.cli.process import run
from mdpkit.support.files import replacing

def command():
    with replacing(sys.argv[1]) as file:
        file.write(b"half")
        print("started", flush=True)
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)  # One library call that takes minutes.

sys.exit(run(command))
"""


@posix
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_a_long_library_call_and_leaves_the_output_as_it_was(number, status, save):
    output = save("old")
    hear = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{STUCK}"
    with subprocess.Popen(
        [sys.executable, "-c", hear, output], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        try:
            child.stdout.readline()
            time.sleep(0.1)
            child.send_signal(number)
            assert child.wait(100) == status
            assert child.stderr.read().strip() == b"Interrupted."
        finally:
            child.kill()
    assert [file.read_text() for file in output.parent.iterdir()] == ["old"]


EARLY = """
import sys, types
from mdpkit.cli import main

def interrupt(*_):
    raise KeyboardInterrupt

sys.meta_path.insert(0, types.SimpleNamespace(find_spec=interrupt))
sys.exit(main())
"""


def test_ctrl_c_while_the_libraries_load():
    ending = subprocess.run([sys.executable, "-c", EARLY], capture_output=True, text=True)
    assert (ending.returncode, ending.stderr.strip()) == (130, "Interrupted.")


@pytest.mark.parametrize("option", ["--discount", "--horizon", "--format"])
def test_a_value_of_the_wrong_type_is_refused(option, mdpkit):
    status, _, err = mdpkit("solve", "example:machine", option, "many")
    assert (status, option in err) == (2, True)


def test_a_file_that_an_environment_leaves_open_is_written(tmp_path):
    pytest.importorskip("gymnasium")
    (tmp_path / "mine.py").write_text("log = open('log', 'w')\nlog.write('kept')")
    subprocess.run([*COMMAND, "check", "gym:mine:FrozenLake-v1"], cwd=tmp_path, capture_output=True, check=True)
    assert (tmp_path / "log").read_text() == "kept"


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_process_may_lack_a_stream(stream, mdpkit, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        status = mdpkit(*MACHINE, "--output", tmp_path / "policy.csv").status
        getattr(sys, stream).close()
    assert (status, (tmp_path / "policy.csv").exists()) == (0, True)


@posix
def test_a_new_file_and_its_folder_reach_the_disk(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    with replacing(tmp_path / "new"):
        pass
    assert synced == [(tmp_path / "new").stat().st_ino, tmp_path.stat().st_ino]


@posix
@pytest.mark.parametrize("form", ["csv", "table"])
def test_a_closed_pipe_ends_quietly(form):
    reader, writer = os.pipe()
    os.close(reader)
    ending = subprocess.run([*COMMAND, *MACHINE, "--format", form], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert ending.returncode == 0
    assert ending.stderr.split("\nTime")[1].split()[-1] == "solve"


@posix
@pytest.mark.parametrize("name", ["m.csv", "m.csv.gz", "m.xlsx", "m.parquet", "m.drn"])
def test_a_full_disk_leaves_the_output_as_it_was(name, save, mdpkit, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    output = save("old", name)
    monkeypatch.setattr(os, "fsync", full)
    status, _, err = mdpkit("convert", "example:machine", output)
    assert (status, err) == (2, f"Error: {output}: No space left on device.\n")
    assert [file.read_text() for file in output.parent.iterdir()] == ["old"]


def test_long_work_shows_its_status_and_then_clears_it(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(terminal.Status, "DELAY", 0)
    shown = ""
    with terminal.Status("Solving \x1b"):
        while "Solving" not in shown:
            time.sleep(0.01)
            shown += capsys.readouterr().err
    assert r"Solving \x1b" in shown
    assert capsys.readouterr().err.endswith(" \r")


def test_a_note_takes_the_place_of_the_status(capsys):
    terminal.Status.paint("busy")
    terminal.note("news")
    assert capsys.readouterr().err == "busy\r    \rnews\n"


COMPILING = """
import sys, numpy
from mdpkit.support.arrays import longest_run
from mdpkit.cli.process import run

sys.exit(run(lambda: print(longest_run(numpy.arange(0, 90000, 3, dtype=numpy.uint32)))))
"""


def test_compiling_is_announced_and_happens_once(tmp_path):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, later = (
        subprocess.run([sys.executable, "-c", COMPILING], capture_output=True, text=True, env=settings) for _ in "12"
    )
    assert (first.stdout, later.stdout, later.stderr) == ("3\n", "3\n", "")
    assert first.stderr.count("Compiling") == 1


def test_a_missing_extra_is_named(mdpkit, monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    status, _, err = mdpkit("solve", "gym:FrozenLake-v1", "--total")
    assert (status, err.endswith("pip install gymnasium\n")) == (2, True)


def test_a_bug_is_not_blamed_on_the_input(mdpkit, monkeypatch):
    monkeypatch.setattr("mdpkit.formats.read.read_model", lambda *_: int("bug"))
    with pytest.raises(ValueError, match="'bug'"):
        mdpkit(*MACHINE)
