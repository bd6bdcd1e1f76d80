import subprocess
import sys


def test_cluster_matrix_market_with_invalid_header_exits_with_input_error(tmp_path):
    """A separate process, since a failure in scipy's reader would abort this one."""
    entries = b"".join(b"%d %d\n" % (row, column) for row in range(2, 9) for column in range(1, row))
    (tmp_path / "n.mtx").write_bytes(b"%%Matrix\0Market matrix coordinate pattern symmetric\n8 8 28\n" + entries)
    command = [sys.executable, "-m", "graphclust", "cluster", tmp_path / "n.mtx", "--unweighted"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 3
    assert "is not a sparse matrix" in process.stderr
