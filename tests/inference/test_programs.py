"""Programs are shared while they are in use, and freed afterwards."""

import weakref

import pytest

from tfp_augbeta.backend import programs
from tfp_augbeta.backend.runtime import tf


@pytest.fixture
def graphs(monkeypatch):
    """A weak reference to each graph that `scaled` traces, with room for four."""
    monkeypatch.setattr(programs, "_programs", programs._Programs(4))
    return []


@pytest.fixture
def scaled(graphs):
    def function(factor, x):
        graphs.append(weakref.ref(x.graph))
        return tf.custom_gradient(lambda x: (factor * x, lambda upstream: upstream * x))(x)

    def run(factor, size=1):
        x = tf.ones(size)
        return programs.bound_program(function, factor, "/CPU:0", x, xla=False)(x)[0]

    return run


def test_the_graphs_of_models_no_longer_in_use_are_freed(scaled, graphs):
    assert [scaled(factor) for factor in range(12)] == list(range(12))
    assert len(graphs) == 12 and sum(graph() is not None for graph in graphs) <= 5


def test_every_shape_counts_towards_the_limit(scaled, graphs):
    for size in range(1, 7):
        scaled(1, size), scaled(2, size)
    assert len(graphs) == 12 and sum(graph() is not None for graph in graphs) <= 7


def test_a_program_in_use_is_never_traced_again(scaled, graphs):
    for factor in range(1, 8):
        scaled(0), scaled(factor)
    assert len(graphs) == 8


def test_a_round_of_many_programs_comes_to_be_kept(scaled, graphs):
    for factor in [*range(7)] * 2:
        scaled(factor)
    traces = len(graphs)
    for factor in range(7):
        scaled(factor)
    assert len(graphs) == traces
