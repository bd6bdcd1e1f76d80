"""Each run is a new process on a copy of the package, to which two kernels in separate files are added."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import graphclust

HEADER = '"""A kernel."""\nfrom graphclust.runtime.jit import kernel\n'
CALLEE = HEADER + "@kernel\ndef get_value():\n    return {}\n"
CALLER = HEADER + "from graphclust.callee import get_value\n@kernel\ndef call():\n    return get_value()\n"
SCRIPT = "from graphclust.caller import call; print(call(), sum(call.stats.cache_hits.values()))"


def test_kernel_recompiles_after_change_of_callee_or_damage_to_cache(tmp_path):
    package = tmp_path / "graphclust"
    shutil.copytree(Path(graphclust.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(CALLER)

    def get_value_and_cache_hits():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, text=True)
        return tuple(map(int, output.split()))

    (package / "callee.py").write_text(CALLEE.format(1))
    assert get_value_and_cache_hits() == (1, 0)

    (package / "callee.py").write_text(CALLEE.format(22))
    assert get_value_and_cache_hits() == (22, 0)

    [caller_file], [callee_file] = (tmp_path.rglob(f"{name}*.nbc") for name in ("caller", "callee"))
    content = bytearray(caller_file.read_bytes())
    content[len(content) // 2] ^= 1
    caller_file.write_bytes(content)
    callee_file.write_bytes(b"")
    assert get_value_and_cache_hits() == (22, 0)
    assert get_value_and_cache_hits() == (22, 1)
