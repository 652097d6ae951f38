import pickle
from functools import partial
from pathlib import Path

import numpy as np

from sslspark.graph.shards import ShardMap
from sslspark.spark import shipping


def test_large_landmarks_are_shipped_once_and_stay_out_of_closures(monkeypatch):
    shipped = []

    def ship(spark, file):
        shipped.append(file)
        return partial(Path, file)

    monkeypatch.setattr(shipping, "ship", ship)
    monkeypatch.setattr(shipping, "CLOSURE_BYTES", 2**12)
    X, shard = np.random.default_rng(0).standard_normal((200, 16)), np.arange(200) % 7
    assert shipping.share(None, few := ShardMap(X[:4], shard[:4])) is few

    shared, _ = (shipping.share(None, ShardMap(X, shard)) for _ in range(2))
    closure = pickle.dumps(shared)
    assert len(closure) < 500
    assert len(set(shipped)) == 1
    for shard_map in shared, pickle.loads(closure):
        np.testing.assert_array_equal(shard_map.home(X), shard)
