import re

import numpy as np
import pytest

from sslspark.errors import InputError, NotConverged
from sslspark.evidence import plan
from sslspark.field import blocks, rounds
from sslspark.field.operator import Operator
from sslspark.field.problem import Method, Problem, Solution
from sslspark.field.sources import Start
from sslspark.maths import methods, solvers
from sslspark.runtime.messages import send, to_owners

from support import SYSTEMS, LocalGraph, cloud, clusters, dense_affinity, dense_scores, normalised

X, TRUTH, KNOWN = cloud()
W = dense_affinity(X, 6)


def path(length, weight=1.0):
    graph = LocalGraph.of_edges(
        np.arange(length - 1), np.arange(1, length), np.full(length - 1, weight)
    )
    return graph, np.arange(length) * 2 // length, np.isin(np.arange(length), [0, length - 1])


@pytest.mark.parametrize("blocks", [1, 3, 7, 200])  # 200 leaves some blocks empty
@pytest.mark.parametrize("system", SYSTEMS)
def test_scores_equal_a_dense_solve(system, blocks):
    graph = W if blocks < 200 else dense_affinity(X[:14], 4)
    truth, known = (TRUTH, KNOWN) if blocks < 200 else (np.arange(14) % 3, np.arange(14) < 3)
    scores, _ = LocalGraph.of_matrix(graph).label(
        truth, known, alpha=0.9, tol=1e-9, blocks=blocks, **SYSTEMS[system]
    )
    np.testing.assert_allclose(
        scores, normalised(dense_scores(graph, truth, known, system, 0.9)), atol=1e-6
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("system", SYSTEMS)
def test_default_tolerances_hold_with_widely_varying_weights(system, seed):
    spread_of_weights = np.triu(10 ** np.random.default_rng(seed).uniform(-5, 0, W.shape))
    weights = (W > 0) * (spread_of_weights + spread_of_weights.T) * 10.0 ** (20 * seed - 50)
    scores, _ = LocalGraph.of_matrix(weights).label(TRUTH, KNOWN, blocks=2, **SYSTEMS[system])
    np.testing.assert_allclose(
        scores, normalised(dense_scores(weights, TRUTH, KNOWN, system, 0.99)), atol=5e-3
    )


@pytest.mark.parametrize("seed", range(5))
def test_maximum_principle(seed):
    """Each unlabelled row is the weighted mean of its neighbours, so extremes lie on labels."""
    X, truth, known = cloud(seed=seed)
    W = dense_affinity(X, 6)
    F, _ = LocalGraph.of_matrix(W).label(truth, known, method="harmonic", blocks=3)
    np.testing.assert_array_equal(F[known], np.eye(3)[truth[known]])
    assert 0 <= F.min() <= F.max() <= 1
    np.testing.assert_allclose(F[~known], (normalised(W) @ F)[~known], atol=1e-5)


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_solution_minimises_the_stated_objective(system):
    mu, degree, Y = 0.25, W.sum(axis=1), np.eye(3)[TRUTH] * KNOWN[:, None]

    def objective(F):
        G = F if system == "harmonic" else F / np.sqrt(degree)[:, None]
        smoothness = np.sum(W * ((G[:, None] - G[None]) ** 2).sum(axis=2)) / 2
        fitted = {"spreading": np.ones(len(F)), "labeled_fit": KNOWN, "harmonic": 0 * KNOWN}[system]
        return smoothness + mu * fitted @ ((F - Y) ** 2).sum(axis=1)

    scores, _ = LocalGraph.of_matrix(W).label(TRUTH, KNOWN, mu=mu, tol=1e-10, **SYSTEMS[system])
    # The output is normalised. A row's sum is the solution with all labels in one class.
    F = scores * dense_scores(W, 0 * TRUTH, KNOWN, system, 1 / (1 + mu))
    for seed in range(20):
        step = 1e-4 * np.random.default_rng(seed).standard_normal(F.shape)
        step[KNOWN] *= system != "harmonic"
        assert objective(F) < min(objective(F + step), objective(F - step))


@pytest.mark.parametrize("system", SYSTEMS)
def test_slices_and_pages_change_nothing(system, monkeypatch):
    truth, known = np.arange(140) % 70, np.arange(140) < 100
    monkeypatch.setattr(blocks, "SLICE_SCORES", 1)
    monkeypatch.setattr(plan, "PAGE_ROWS", 33)
    scores, _ = LocalGraph.of_matrix(W).label(truth, known, "uniform", tol=1e-8, **SYSTEMS[system])
    F = dense_scores(W, truth, known, system, 0.99)
    np.testing.assert_allclose(scores, normalised(F / F.sum(axis=0)), atol=1e-5)


def test_priors_weigh_the_classes():
    graph, F = LocalGraph.of_matrix(W), dense_scores(W, TRUTH, KNOWN, "spreading", 0.99)
    by_labels = normalised(F / F.sum(axis=0) * np.bincount(TRUTH[KNOWN]))
    np.testing.assert_allclose(graph.label(TRUTH, KNOWN, "labels")[0], by_labels, atol=1e-3)
    shares = np.array([0.7, 0.2, 0.1])
    said = np.where(KNOWN, TRUTH, graph.label(TRUTH, KNOWN, shares)[0].argmax(axis=1))
    np.testing.assert_allclose(np.bincount(said) / len(said), shares, atol=0.02)


def test_auto_priors_survive_both_uneven_labels_and_a_rare_class():
    rng = np.random.default_rng(0)

    def accuracies(truth, known):
        graph = LocalGraph.of_points(rng.standard_normal((len(truth), 8)) + 4 * np.eye(8)[truth])
        found = {
            rule: graph.label(truth, known, rule)[0].argmax(axis=1)
            for rule in ("none", "uniform", "auto")
        }
        return {rule: np.mean(said == truth) for rule, said in found.items()}

    index = np.arange(2000)
    uneven = accuracies(index % 4, (index < 12) | ((index < 300) & (index % 4 == 0)))
    assert uneven["auto"] > max(0.95, uneven["none"] + 0.1)
    rare = accuracies(1 * (index % 30 == 0), index < 150)
    assert rare["auto"] > max(0.98, rare["uniform"])


@pytest.mark.parametrize("system", SYSTEMS)
def test_rows_that_no_label_reaches_have_no_scores(system):
    X, truth, known = clusters()
    scores, _ = LocalGraph.of_points(X).label(
        truth % 2, known & (truth < 2), "auto", **SYSTEMS[system]
    )
    np.testing.assert_array_equal(scores.any(axis=1), truth < 2)


@pytest.mark.parametrize(
    "settings", [{}, {"alpha": 0.5}, {"method": "harmonic"}, {"fit": "labeled"}]
)
def test_rows_far_from_any_label_get_the_nearer_one(settings):
    graph, truth, known = path(400)
    scores, _ = graph.label(truth, known, **settings)
    assert scores.any(axis=1).all()
    np.testing.assert_array_equal(scores.argmax(axis=1), truth)


def test_a_hub_of_a_million_edges():
    leaves = np.arange(1, 1_000_001)
    graph = LocalGraph.of_edges(0 * leaves, leaves, np.ones(len(leaves)))
    truth = 1 * (np.arange(len(leaves) + 1) == 1)
    scores, _ = graph.label(truth, np.isin(np.arange(len(truth)), [1, 2, 3, 4]), alpha=0.5)
    np.testing.assert_allclose(scores[5:, 1], 0.25, atol=1e-4)


@pytest.mark.parametrize("asked", [None, 1])
@pytest.mark.parametrize("method", ["spreading", "harmonic"])
def test_real_blocks_keep_within_their_bound_halo_and_all(asked, method, monkeypatch):
    """Random edges have no structure to cut by, so nearly every one adds a row to a halo."""
    src, dst = np.random.default_rng(0).integers(0, 1500, (2, 15_000))
    graph, budget = LocalGraph.of_edges(src, dst, np.ones(len(src))), 2**20
    graph.runtime.partition_bytes = budget // blocks.BLOCK_PARTITIONS
    monkeypatch.setattr(blocks, "LARGEST_BLOCK", blocks.UNEVEN * budget)
    loads, step = [], graph.runtime.step

    def weighed(work, partitions, messages, cogrouped=None):
        sent = step(work, partitions, messages, cogrouped)
        if cogrouped:
            for block, inbox in (messages + cogrouped).by_partition().items():
                loads.append(
                    inbox.size + sum(each.size for each in sent.held if each.sender == block)
                )
        return sent

    monkeypatch.setattr(graph.runtime, "step", weighed)
    truth, known = np.arange(1500) % 30, np.arange(1500) < 30
    with pytest.raises(NotConverged):
        graph.label(truth, known, method=method, blocks=asked, max_rounds=4)
    assert budget / 8 < max(loads) <= blocks.UNEVEN * budget


def in_stages(graph):
    """Plan as for Spark, and count the exchanges."""
    exchanges, step = [], graph.runtime.step

    def counted(work, partitions, messages, cogrouped=None):
        exchanges.extend([messages] if cogrouped else [])
        return step(work, partitions, messages, cogrouped)

    graph.runtime.takes_stages, graph.runtime.step = lambda size: True, counted
    return exchanges


@pytest.mark.parametrize("settings", [{"method": "auto"}, {"alpha": 0.9, "tol": 1e-9}])
@pytest.mark.parametrize("count", [1, 3, 7, 200])
def test_ghosts_and_solving_side_by_side_halve_the_exchanges_and_change_nothing(
    count, settings, monkeypatch
):
    monkeypatch.setattr(blocks, "GHOST_EDGES", np.inf)
    rows = slice(140 if count < 200 else 21)
    graph, labels = LocalGraph.of_points(X[rows]), (TRUTH[rows], KNOWN[rows])
    plain, plain_fit = graph.label(*labels, blocks=count, **settings)
    exchanges = in_stages(graph)
    scores, fit = graph.label(*labels, blocks=count, **settings)
    np.testing.assert_allclose(scores, plain, atol=1e-5)
    np.testing.assert_allclose(fit.changes, plain_fit.changes, rtol=0.02, atol=1e-12)
    assert len(exchanges) <= len(fit.changes) / 2 + 3


@pytest.mark.parametrize("most", [1, 2, 13, 14, 30])
def test_ghosts_change_nothing_after_a_start_with_a_source_in_every_row(most, monkeypatch):
    monkeypatch.setattr(blocks, "GHOST_EDGES", np.inf)
    graph, method = LocalGraph.of_matrix(W), Method("spreading", 0.99, 1e-6, most, rough=True)
    start = Start(np.arange(0, 140, 2), np.random.default_rng(0).uniform(1, 9, (70, 1)))

    def solved():
        operator = Operator.of(
            graph.runtime, blocks.Cut(graph.layout, method, 1, 5), graph.messages
        )
        problem = Problem(
            "h",
            method,
            1,
            lambda block, _: methods.uncertainty(block.degree, np.array([0]), 0.99),
            lambda solution, _: [send(0, solution)],
            start_rounds=most,
        )
        given = graph.runtime.hold(to_owners(operator.starts, start))
        ((found, _),) = operator.solve([problem], given)
        return operator.division.reach, graph.runtime.collect(found).joined(Solution).G

    plain = solved()
    in_stages(graph)
    with_ghosts = solved()
    assert (plain[0], with_ghosts[0]) == (1, 2)
    np.testing.assert_allclose(with_ghosts[1], plain[1], rtol=1e-9)


def test_blocks_have_ghosts_only_where_their_borders_are_short():
    def reach(src, dst):
        graph = LocalGraph.of_edges(src, dst, np.ones(len(src)))
        in_stages(graph)
        cut = blocks.Cut(graph.layout, Method("spreading", 0.9, 1e-4, 9), 3, 8)
        return Operator.of(graph.runtime, cut, graph.messages).division.reach

    assert reach(np.arange(999), np.arange(1, 1000)) == 2
    assert reach(*np.random.default_rng(0).integers(0, 1000, (2, 9000))) == 1


def test_many_blocks_add_up_their_inner_products_in_one_place(monkeypatch):
    monkeypatch.setattr(rounds, "FEW_BLOCKS", 3)
    graph = LocalGraph.of_matrix(W)
    exchanges = in_stages(graph)
    scores, _ = graph.label(TRUTH, KNOWN, method="harmonic", tol=1e-9, blocks=7)
    expected = normalised(dense_scores(W, TRUTH, KNOWN, "harmonic", 0.9))
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    assert {len(each.only(rounds.Sums, rounds.Subtotal).held) for each in exchanges} == {2 * 7}


def test_a_graph_too_large_for_the_most_blocks_is_refused(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCKS", 4)
    monkeypatch.setattr(blocks, "LARGEST_BLOCK", 1000)
    with pytest.raises(InputError, match="may take 4 blocks"):
        LocalGraph.of_matrix(W).label(TRUTH, KNOWN)


def test_a_block_writes_only_to_those_that_it_has_edges_to():
    line = LocalGraph.of_edges(np.arange(399), np.arange(1, 400), np.ones(399), shards=1)
    halos, step = [], line.runtime.step

    def counted(work, partitions, messages, cogrouped=None):
        halos.append(len(messages.only(rounds.Halo).held))
        return step(work, partitions, messages, cogrouped)

    line.runtime.step = counted
    with pytest.raises(NotConverged):
        line.label(np.arange(400) % 2, np.arange(400) < 2, alpha=0.5, blocks=20, max_rounds=3)
    assert max(halos) == 2 * 19


def test_too_few_rounds_say_what_to_raise():
    graph, truth, known = path(50)
    with pytest.raises(NotConverged, match=r"after 3 rounds.*`max_rounds`"):
        graph.label(truth, known, max_rounds=3)


def test_a_float32_solve_that_stalls_goes_on_in_float64(monkeypatch):
    monkeypatch.setattr(blocks.Cut, "dtype", np.float32)
    scores, facts = LocalGraph.of_matrix(W).label(TRUTH, KNOWN, tol=1e-10, blocks=2)
    assert facts.changes[-1] <= 1e-10
    expected = normalised(dense_scores(W, TRUTH, KNOWN, "spreading", 0.99))
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_a_tolerance_out_of_reach_is_given_up_early_with_advice_that_works(monkeypatch):
    """How low rounding lets the change go depends on the processor, so here it is set."""
    relax, graph = solvers.relax, LocalGraph.of_matrix(W)
    monkeypatch.setattr(solvers, "relax", lambda *arguments: max(relax(*arguments), 1e-9))
    with pytest.raises(NotConverged, match=r"after \d{3} rounds.*unlikely to help") as caught:
        graph.label(TRUTH, KNOWN, tol=1e-12)
    assert "max_rounds" not in str(caught.value)
    graph.label(TRUTH, KNOWN, tol=float(re.findall(r"`tol` to (\S+),", str(caught.value))[0]))


def test_labels_that_are_still_on_their_way_are_no_stall():
    graph, truth, known = path(3000)
    np.testing.assert_array_equal(graph.label(truth, known)[0].argmax(axis=1), truth)


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize("system", SYSTEMS)
def test_nan_is_an_error_at_once(system, blocks, monkeypatch):
    def poisoned(degree, targets, alpha):
        sound = methods.spreading(degree, targets, alpha)
        return sound._replace(B=np.where(targets.Y, np.nan, 0))

    monkeypatch.setitem(methods.METHODS, system, poisoned)
    with pytest.raises(NotConverged, match="must stay finite, but by round 8"):
        LocalGraph.of_matrix(W).label(TRUTH, KNOWN, blocks=blocks, **SYSTEMS[system])


@pytest.mark.parametrize("gap", [3, 4.5, 4.75, 5, 30])
@pytest.mark.parametrize("system", ["harmonic", "labeled_fit"])
def test_two_outliers_together_do_not_stall_an_undamped_solve(system, gap):
    far = X[X[:, 0].argmax()] + [gap, 0, 0]
    graph = LocalGraph.of_points(np.r_[X, [far, far + 0.5]], sigma=1.0, scale="none")
    scores, facts = graph.label(np.r_[TRUTH, 0, 0], np.r_[KNOWN, False, False], **SYSTEMS[system])
    assert len(facts.changes) < 300
    expected = normalised(dense_scores(dense_affinity(X, 10, 1.0), TRUTH, KNOWN, system, 0.99))
    np.testing.assert_allclose(scores[:-2], expected, atol=2e-3)
    if scores[-2:].any() or gap == 3:
        np.testing.assert_allclose(scores[-2:], expected[[X[:, 0].argmax()] * 2], atol=0.05)
