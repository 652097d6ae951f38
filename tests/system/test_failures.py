import re
import signal

import numpy as np
import pytest

from support import cloud, dense_affinity, dense_scores, load, normalised, save, scores_of, table

pytestmark = pytest.mark.system
X, TRUTH, KNOWN = cloud()


def assert_solved(out, truth, alpha):
    expected = dense_scores(dense_affinity(X, 10), truth, KNOWN, "spreading", alpha)
    np.testing.assert_allclose(scores_of(load(out), range(3)), normalised(expected), atol=1e-3)


def test_a_stopped_or_killed_run_keeps_the_old_output_and_goes_on(start, tmp_path, out):
    path = save(tmp_path / "in.parquet", table(X, TRUTH, KNOWN))
    job = ["sslspark", "run", path, out, "--priors", "none", "--overwrite"]
    start(*job, "--alpha", 0.5).finish()
    job += ["--alpha", 0.95, "--blocks", 2, "--master", "local[2]"]

    stopped = start(*job, "--verbose").until("round 8:")
    stopped.process.send_signal(signal.SIGTERM)
    assert "Run the same command to go on" in stopped.finish(status=128 + signal.SIGTERM)
    assert_solved(out, TRUTH, 0.5)

    stopped = start(*job).until("resuming with the graph").until("resuming from round")
    stopped.process.send_signal(signal.SIGINT)
    assert "Traceback" not in stopped.finish(status=128 + signal.SIGINT)

    save(path, table(X, 2 - TRUTH, KNOWN))
    killed = start(*job, "--verbose").until("starting afresh").until("round 16:")
    assert "resuming" not in killed.log
    killed.kill()
    assert_solved(out, TRUTH, 0.5)

    resumed = re.search(r"resuming from round (\d+)", start(*job).finish())
    assert int(resumed[1]) >= 16
    assert_solved(out, 2 - TRUTH, 0.95)
    assert sorted(tmp_path.iterdir()) == [path, out]
