"""The packing of a snapshot's parts."""

import base64
import io
import zlib

import numpy as np
import pytest

from graphclust.neo4j.runs import snapshot


@pytest.mark.parametrize("block_bytes", [1, 1000, 1 << 20])
def test_split_into_chunks_gives_one_standard_zlib_stream(monkeypatch, block_bytes):
    monkeypatch.setattr(snapshot, "_DEFLATE_BLOCK_BYTES", block_bytes)
    values = np.random.default_rng(0).integers(50, size=500)
    packed = base64.b64decode("".join(snapshot._split_into_chunks({"values": values})))
    assert np.array_equal(np.load(io.BytesIO(zlib.decompress(packed)))["values"], values)
