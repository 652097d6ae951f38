"""Forks, threads and dropped results leave the caller's process as it was."""

import gc
import subprocess
import sys
import threading

import pytest
from threadpoolctl import threadpool_info

import sslspark
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.runtime.messages import send
from sslspark.store.format import Scale

from support import clusters, table

ROWS = table(*clusters())
NOTHING = send(0, Scale(None, None, None))
FORKING = """
import os, sys, tempfile, numpy as np, sslspark
tempfile.tempdir = sys.argv[1]
X = np.random.default_rng(0).random((40, 2))
result, closed, dropped = (sslspark.knn_graph(X) for _ in range(3))
if os.fork() == 0:
    closed.close()
    del dropped
    print(sslspark.knn_graph(X).folder, flush=True)
    sys.exit()
os.wait()
assert result.edges == closed.edges == dropped.edges
print(result.folder)
"""


def test_a_forked_child_frees_only_its_own_folders(tmp_path):
    arguments = [sys.executable, "-c", FORKING, tmp_path]
    folders = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split()
    assert [folder.startswith(str(tmp_path)) for folder in folders] == [True, True]
    assert not any(tmp_path.iterdir())


def test_a_dropped_result_frees_its_folder_and_the_graph_that_only_it_needs():
    graph = sslspark.knn_graph(ROWS)
    first = sslspark.propagate(graph, method="spreading")
    second = sslspark.propagate(first)
    folders = [each.folder for each in (graph, first, second)]
    del graph, first
    assert [folder.exists() for folder in folders] == [True, False, True]
    graph = second.graph
    del second
    assert len(graph.vertices) == len(ROWS)
    del graph
    assert not any(folder.exists() for folder in folders)


def test_a_dataframe_outlives_its_dropped_result(spark):
    vertices = sslspark.knn_graph(ROWS, spark=spark).vertices
    gc.collect()
    assert vertices.count() == len(ROWS)


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_steps_that_overlap_put_back_the_threads_of_blas(first_to_end):
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def job(began, may_end):
        runtime = EmbeddedRuntime(cores=1 + max(before))
        runtime.step(lambda _: [began.set(), may_end.wait(60)][:0], 1, runtime.hold([NOTHING]))

    before, jobs = threads(), []
    for began, may_end in [(threading.Event(), threading.Event()) for _ in range(2)]:
        jobs.append((threading.Thread(target=job, args=(began, may_end)), may_end))
        jobs[-1][0].start()
        began.wait(60)
    meanwhile = threads()
    for thread, may_end in jobs[first_to_end], jobs[1 - first_to_end]:
        may_end.set()
        thread.join()
    assert threads() == before != meanwhile
