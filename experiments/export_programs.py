"""Write the package's XLA programs to files, for `experiments.replay_programs` on another machine.

    python -m experiments.export_programs FOLDER {gradients,fits,sizes}

`gradients` has the sampler's gradient for each shape, with the answer in float64. `fits` has the
last call of each program that ADVI and maximum likelihood ran, with TensorFlow's answer. `sizes`
has NUTS on ever larger cohorts, as one chain and as batches, for timing alone.
"""

import argparse
import runpy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import tfp_augbeta as ab
from experiments import cases
from experiments.accelerator import model_of
from experiments.shapes import SHAPES, SHARED
from tfp_augbeta.backend.programs import compiled
from tfp_augbeta.backend.runtime import HOST, tf
from tfp_augbeta.inference.gradient_check import gradient
from tfp_augbeta.inference.mcmc.batch import run_batch
from tfp_augbeta.inference.mcmc.chains import first_geometry, kernel_arguments
from tfp_augbeta.inference.mcmc.kernel import RUN, run_chain
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.joint.layout import capacity_for

FITTED = ("slope", "crossed", "zeros")
SUBJECTS = (200, 1741, 6000, 21_000, 210_000)
CHAINS = (4, 64)
MOST_BATCH = 2_000_000  # Chains times subjects.


class Program(NamedTuple):
    """One call of a compiled function, and what it should return if that is known."""

    name: str
    function: Callable[..., Any]
    problem: Problem
    arguments: Any
    expected: Any = ()


def problem_of(model: ab.Model) -> Problem:
    return Problem(model.specification, model.dataset, capacity_for(model.dataset), HOST)


def gradients() -> Iterator[Program]:
    for name, shape in SHAPES.items():
        if shape.smooths:  # Their coordinates come from a fit.
            continue
        problem = problem_of(model_of(name))
        position = 0.3 * np.random.default_rng(0).standard_normal((4, problem.dimension))
        given = problem.arrays, first_geometry(problem), position
        exact = gradient(problem.structure, *problem.tensors(given, "float64"))
        yield Program(name, gradient, problem, problem.tensors(given, "float32"), exact)


def _programs_of(name: str, method: str) -> Iterator[Program]:
    last, bind = {}, Problem.bind

    def recording(problem: Problem, function: Callable, *example: Any, xla: bool = True) -> Any:
        program = bind(problem, function, *example, xla=xla)

        def call(*arguments: Any) -> Any:
            label, found = f"{name}.{method}.{function.__name__}", program(*arguments)
            if xla:
                last[label] = Program(label, function, problem, arguments, found)
            return found

        return call

    with (
        patch.object(Problem, "bind", recording),
        patch("tfp_augbeta.inference.run.MOST_SAMPLED_WORK", 0),
    ):
        model_of(name).fit(method, seed=1, device="cpu")
    yield from last.values()


def fits() -> Iterator[Program]:
    for name in FITTED:
        for method in ("advi", "ml"):
            yield from _programs_of(name, method)


def sizes() -> Iterator[Program]:
    """The step is so short that each tree reaches its limit of 7 nodes, as a tuned tree does."""
    simulate = runpy.run_path(str(SHARED / "peers" / "cases.py"))["simulate"]
    for subjects in SUBJECTS:
        data = simulate("ls1", 1, subjects)
        problem = problem_of(ab.Model(data=data, **cases.keywords("ls1")))
        for chains in (1, *(count for count in CHAINS if count * subjects <= MOST_BATCH)):
            if chains == 1:
                function, batch, seeds = run_chain, (), np.arange(RUN, dtype=np.uint64)
            else:
                function, batch = run_batch, (chains,)
                seeds = np.arange(2 * RUN, dtype=np.int32).reshape(RUN, 2)
            arrays, geometry, state, *_ = kernel_arguments(problem, "float32", batch, seeds)
            state = state._replace(log_density=state.log_density - 1e30)
            rest = problem.tensors((1e-6, np.array([4, 6, 3], np.int32), seeds), "float32")
            name = f"{len(data)}_rows.{problem.work}_work.{chains}_chains"
            yield Program(name, function, problem, (arrays, geometry, state, *rest))


def _leaves(prefix: str, nest: Any) -> dict[str, np.ndarray]:
    leaves = (leaf for leaf in tf.nest.flatten(nest) if leaf is not None)
    return {f"{prefix}_{index}": np.asarray(leaf) for index, leaf in enumerate(leaves)}


def write(program: Program, folder: Path) -> None:
    traced = compiled(program.function, program.problem.structure)
    text = traced.experimental_get_compiler_ir(*program.arguments)(stage="stablehlo")
    np.savez_compressed(
        folder / f"{program.name}.npz",
        text=np.frombuffer(text.encode(), np.uint8),
        **_leaves("argument", program.arguments),
        **_leaves("expected", program.expected),
    )


def main() -> None:
    kinds = {kind.__name__: kind for kind in (gradients, fits, sizes)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("kind", choices=kinds)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for program in kinds[options.kind]():
        write(program, options.folder)
        print(program.name, flush=True)


if __name__ == "__main__":
    main()
