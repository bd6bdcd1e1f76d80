"""Behavior that needs a pseudo-terminal or a signal."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from graphclust.cli import terminal

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
CLUSTER = [sys.executable, "-m", "graphclust", "cluster", "points.csv", "--method", "mst", "--k", "2"]


def test_cluster_on_terminal_shows_bar_and_escaped_short_table(tmp_path):
    rows = "".join(f"n{i},{i}\n" for i in range(4999))
    (tmp_path / "points.csv").write_text("id,x\n[red]a\x1b]0;title\x07,0\n" + rows)
    primary_fd, secondary_fd = os.openpty()
    with subprocess.Popen(
        CLUSTER, cwd=tmp_path, stdout=secondary_fd, stderr=secondary_fd, env={**os.environ, "TERM": "xterm"}
    ) as process:
        os.close(secondary_fd)
        output = b""
        with suppress(OSError):  # how Linux says that the other side has closed
            while chunk := os.read(primary_fd, 1 << 16):
                output += chunk
    os.close(primary_fd)
    assert process.returncode == 0
    assert rb"[red]a\x1b]0;title\x07" in output
    assert b"\x1b]0;" not in output
    assert "━".encode() in output
    assert b"first 40 of 5,000 rows" in output


def test_cluster_interrupt_exits_quietly_without_output(tmp_path):
    os.mkfifo(tmp_path / "points.csv")
    process = subprocess.Popen([*CLUSTER, "--out", "out.csv"], cwd=tmp_path, stderr=subprocess.PIPE)
    with (tmp_path / "points.csv").open("w"):  # returns once the command is reading
        process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == (b"", 130)
    assert os.listdir(tmp_path) == ["points.csv"]


def test_print_json_is_strict(capsys):
    terminal.print_json({1: (float("nan"), float("inf"), "\x1b")})
    assert capsys.readouterr().out == '{"1": [null, "inf", "\\u001b"]}\n'
