import numpy as np
from scipy.spatial.distance import cdist

from sslspark.maths import landmarks
from sslspark.maths.landmarks import Tree


def test_points_find_their_landmark_among_many_without_meeting_them_all(monkeypatch):
    rng, compared, within = np.random.default_rng(0), [], landmarks.within
    marks, X = rng.standard_normal((20_000, 6)), rng.standard_normal((500, 6))
    monkeypatch.setattr(
        landmarks, "within", lambda *a: compared.append(len(a[0]) * len(a[1])) or within(*a)
    )
    assert np.mean(Tree(marks).nearest(X, 1).at(0).col == cdist(X, marks).argmin(axis=1)) > 0.97
    assert sum(compared) / len(X) < 1000
