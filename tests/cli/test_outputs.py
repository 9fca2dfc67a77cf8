"""An output harms neither an input, nor the file that it replaces, nor the terminal."""

import io
import os
import signal
import stat
import sys
import tempfile
from pathlib import Path

import pytest

import flowzoo
from flowzoo.cli.shared import check_output, progress, say
from flowzoo.cli.terminal import standard_output
from flowzoo.errors import FlowzooError
from flowzoo.files import replacing


@pytest.fixture
def inputs(cli):
    Path("run").mkdir()
    flowzoo.build("nice", 1).save("run/model.safetensors")
    Path("d.csv").write_text("x0\n0.5\n")


class Terminal(io.BytesIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("output", ["./d.csv", "new/../d.csv", "soft.csv", "hard.csv", "model.csv"])
def test_no_spelling_replaces_an_input(cli, inputs, output):
    Path("soft.csv").symlink_to("d.csv")
    Path("hard.csv").hardlink_to("d.csv")
    Path("model.csv").symlink_to("run/model.safetensors")
    status, _, err = cli("score", "run", "d.csv", "-o", output)
    assert (status, "is also an input" in err, Path("d.csv").read_text()) == (2, True, "x0\n0.5\n")


def test_a_folders_pictures_are_inputs(inputs):
    Path("pictures").mkdir()
    Path("pictures/cats").symlink_to("../run")
    Path("run/a.PNG").touch()
    with pytest.raises(FlowzooError, match="is also an input"):
        check_output(Path("run/a.PNG"), "run", "pictures")


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
def test_a_link_stays_and_its_file_keeps_its_mode(cli, inputs, ending):
    Path("private").touch(0o600)
    (link := Path("o" + ending)).symlink_to("private")
    assert cli("sample", "run", "-n", 2, "-o", link)[0] == 0
    assert (link.is_symlink(), stat.S_IMODE(link.stat().st_mode)) == (True, 0o600)
    assert Path("private").read_bytes()[:2] == {".csv": b"x0", ".parquet": b"PA"}[ending]


def test_a_draft_is_private_and_a_new_file_has_the_usual_mode(tmp_path):
    (usual := tmp_path / "usual").touch()
    with replacing(tmp_path / "new") as draft:
        draft.touch()
        assert stat.S_IMODE(draft.parent.stat().st_mode) == 0o700
    assert (tmp_path / "new").stat().st_mode == usual.stat().st_mode


@pytest.mark.parametrize(("make", "what"), [(os.mkfifo, "not a regular"), (os.mkdir, "a folder")])
def test_only_a_file_is_replaced(cli, inputs, make, what):
    make("o.csv")
    assert f"Cannot write o.csv: it is {what}" in cli("sample", "run", "-o", "o.csv")[2]


@pytest.mark.parametrize("words", [["sample", "run", "-o", "shut/o.csv"], ["sample", "shut/m"]])
def test_a_closed_folder_gets_a_message(cli, inputs, monkeypatch, words):
    def refusing(call):  # root can enter any folder
        def refused(path, *more, **options):
            if "shut" in str(path):
                raise PermissionError(13, "Permission denied", str(path))
            return call(path, *more, **options)

        return refused

    for name in ("stat", "lstat", "mkdir"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    status, _, err = cli(*words)
    assert (status, "shut/" in err, "Permission denied" in err) == (2, True, True)


@pytest.mark.parametrize("output", ["o.csv", "o.parquet"])
def test_sigterm_leaves_no_copy(cli, inputs, monkeypatch, output):
    Path("d.jsonl").write_text('{"x0": 0.5}\n')
    Path("tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("tmp").absolute()))
    monkeypatch.setattr(flowzoo.Flow, "log_prob", lambda *_: signal.raise_signal(signal.SIGTERM))
    before = set(Path().rglob("*"))
    assert cli("score", "run", "d.jsonl", "-o", output)[0] == 143
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize(
    ("kind", "shown"), [(io.BytesIO, "Ł\x1b[2J\r\n"), (Terminal, "Ł\\x1b[2J\\r\n")]
)
def test_standard_output_is_utf8_and_harmless_on_a_terminal(monkeypatch, kind, shown):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(kind(), "ascii"))
    with standard_output():
        print("Ł\x1b[2J\r", flush=True)
    assert sys.stdout.buffer.getvalue() == shown.encode()


def test_messages_hold_no_escape_codes(capsys):
    say("\x1b]0;title\x07\x9b")
    assert capsys.readouterr().err == "\\x1b]0;title\\x07\\x9b\n"


@pytest.mark.parametrize("prints_rows", [False, True])
def test_no_bar_runs_into_the_rows(monkeypatch, prints_rows):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := io.TextIOWrapper(Terminal(), "utf-8"))
    monkeypatch.setattr(stat, "S_ISREG", lambda mode: False)
    with progress("Scoring", prints_rows) as show:
        show(0.5)
    assert (b"Scoring" in screen.buffer.getvalue()) != prints_rows
