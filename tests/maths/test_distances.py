import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sslspark.maths import cells
from sslspark.maths.distances import Pairs, Shortlists, best, nearest, within
from sslspark.maths.index import Index
from sslspark.maths.tiles import Tour

SHAPES = {
    "plain": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "far from the origin": lambda X: X + 1e9,
    "tiny": lambda X: X * 1e-60,
    "huge": lambda X: X * 1e60,
    "a tight cluster": lambda X: np.r_[X[:900] * 1e-7 + 50, X[900:]],
    "float32, two far clusters": lambda X: np.r_[X[:900] + 3000, X[900:]].astype(np.float32),
    "float32 and tiny": lambda X: (X * 1e-17).astype(np.float32),
    "float32, too tiny to square": lambda X: (X * 1e-30).astype(np.float32),
    "float32, too huge to square": lambda X: (X * 1e30).astype(np.float32),
    "float32 outliers": lambda X: np.r_[X, [[3e38] * 5, [-3e38] * 5]].astype(np.float32),
    "an outlier": lambda X: np.r_[X, [[1e12] * 5]],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_exact_search_finds_the_true_distances(shape):
    X = SHAPES[shape](np.random.default_rng(0).standard_normal((2500, 5)))
    index, _ = Index.build(X, 6)
    true = np.sort(cdist(index.points, index.points, "sqeuclidean"), axis=1)[:, :6]

    for found in index.around(index.points, 6, np.inf)[1], nearest(index.points, index.points, 6):
        np.testing.assert_allclose(found.pairs().d2, true.ravel(), rtol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_cells_are_bounded_whatever_the_skew(shape):
    X = SHAPES[shape](np.random.default_rng(1).standard_normal((4000, 5)))
    members = cells.cut(X, size=40, least=5)
    assert sorted(np.concatenate(members)) == list(range(len(X)))
    assert max(map(len, members)) <= 40 * cells.OVERSIZE


def test_equidistant_points_are_still_cut():
    assert max(map(len, cells.cut(np.eye(300), size=10, least=1))) <= 10 * cells.OVERSIZE


def searched(Q, X, k, bound):
    lists = Shortlists(bound, k)
    lists.search(Tour.of_all(Q, X))
    return lists.pairs()


def points_and_distances(seed):
    rng = np.random.default_rng(seed)
    rows, count, features = rng.integers(1, [40, 150, 70])
    types = rng.choice([np.float32, np.float64], 2)
    Q = rng.standard_normal((rows, features)).astype(types[0])
    X = np.asfortranarray(rng.standard_normal((count, features)), types[1])
    return Q, X, cdist(Q, X, "sqeuclidean")


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("k", [1, 3, 8, 9, 200])
def test_the_nearest_within_a_bound_at_any_shape(seed, k):
    Q, X, D = points_and_distances(seed)
    bound = np.where(np.arange(len(Q)) % 2, np.inf, 1.001 * np.median(D, axis=1))
    row, col, d2 = searched(Q, X, k, bound)
    order = np.argsort(D, axis=1)[:, :k]
    kept = np.take_along_axis(D, order, axis=1) <= bound[:, None]
    np.testing.assert_array_equal([row, col], [np.nonzero(kept)[0], order[kept]])
    np.testing.assert_allclose(d2, D[row, col], rtol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_all_pairs_within_a_bound(seed):
    Q, X, D = points_and_distances(seed)
    bound = 1.001 * np.median(D, axis=1)
    found = within(Q, X, bound)
    expected = np.argwhere(bound[:, None] >= D).tolist()
    assert sorted(np.c_[found.row, found.col].tolist()) == expected


@pytest.mark.parametrize("features", [1, 31, 32, 33, 1000, 16_384])
def test_no_pair_at_its_very_bound_is_ruled_out(features):
    """On the diagonal all features are rounded alike, which is the floor's worst case."""
    rng = np.random.default_rng(features)
    Q, X = (rng.uniform(-1, 1, (count, 1)) * np.ones(features) for count in (300, 40))
    Q, X = Q.astype(np.float32), X.astype(np.float32)
    D = cdist(Q, X, "sqeuclidean")
    rank = rng.integers(0, 40, 300)
    found = within(Q, X, np.sort(D)[np.arange(300), rank] * (1 + 1e-5))
    assert (np.bincount(found.row) > rank).all()


@pytest.mark.parametrize("k", [3, 10, 40])
def test_a_meeting_serves_both_points_and_counts_once(k):
    index, _ = Index.build(np.random.default_rng(k).standard_normal((3000, 6)), k + 1)
    at_home, lists = index.mutual(k, 0.3)
    X, cell = index.points, index.cell_of(np.arange(3000))
    opens = cdist(X, index.centres, "sqeuclidean") <= at_home.radius(0.3)[:, None]
    visits = opens[:, cell] | (cell[:, None] == cell)
    D = np.where((visits | visits.T) & ~np.eye(3000, dtype=bool), cdist(X, X), np.inf)
    assert (visits != visits.T).any()
    np.testing.assert_allclose(lists.pairs().d2, np.sort(D)[:, :k].ravel() ** 2, rtol=1e-6)


def test_a_tie_favours_no_points_but_copies_agree_on_their_nearest():
    Q, X = np.zeros((500, 100)), np.eye(100)
    assert np.bincount(searched(Q, X, 10, np.full(500, 2.0)).col, minlength=100).min() > 20
    assert np.bincount(searched(Q, X, 1, np.full(500, 2.0)).col).max() < 20
    assert len(np.unique(nearest(Q, X, 1).at(0).col)) == 1


def test_negative_zero_is_a_distance_like_any_other():
    pairs = Pairs(np.array([3, 3, 3]), np.array([7, 5, 6]), np.array([2, -0.0, 1]))
    assert best([pairs], 2).col.tolist() == [5, 6]


def test_an_infinite_distance_is_no_neighbour_and_spoils_none():
    pairs = Pairs(np.zeros(3, int), np.array([7, 5, 6]), np.array([0, np.inf, 1]))
    assert np.transpose(best([pairs], 3)).tolist() == [[0, 7, 0], [0, 6, 1]]
