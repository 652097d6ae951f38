import pickle

import numpy as np
from scipy.spatial.distance import cdist

from sslspark.maths.distances import Shortlists
from sslspark.maths.landmarks import Tree


def test_points_find_their_landmark_among_many_without_meeting_them_all(monkeypatch):
    rng, compared, search = np.random.default_rng(0), [], Shortlists.search

    def counted(lists, tour):
        compared.append(np.diff(tour.cells) @ np.diff(tour.visit_starts))
        search(lists, tour)

    marks, X = rng.standard_normal((20_000, 6)), rng.standard_normal((500, 6))
    tree = Tree(marks)
    monkeypatch.setattr(Shortlists, "search", counted)
    assert np.mean(tree.nearest(X, 1).col == cdist(X, marks).argmin(axis=1)) > 0.97
    assert sum(compared) / len(X) < 1200


def test_a_tree_travels_with_one_copy_of_its_landmarks():
    marks = np.random.default_rng(0).standard_normal((2_000, 32))
    assert len(pickle.dumps(Tree(marks))) < 1.2 * marks.nbytes
