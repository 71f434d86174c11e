"""Time many short chains on an accelerator, beside NumPyro's on the same one.

    python -m experiments.accelerator [SHAPE] --peers PEERS_PYTHON [--device gpu]
    python -m experiments.accelerator [SHAPE] --export FOLDER

The second form writes the warmed-up program for `experiments.replay`, which needs only JAX.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import tfp_augbeta as ab
from experiments.processes import record_of
from experiments.record import print_record
from experiments.shapes import SHAPES


def model_of(name: str) -> ab.Model:
    shape = SHAPES[name]
    return ab.Model(data=shape.frame(), **shape.keywords())


def benchmark(options: argparse.Namespace) -> None:
    """NumPyro goes first, since TensorFlow keeps a GPU's memory until its process ends."""
    sizes = options.chains, options.draws
    peer = options.peers, "-m", "experiments.batched_twin", options.shape, *sizes, options.device
    print(json.dumps(record_of(*peer)), flush=True)
    start = time.perf_counter()
    fit = model_of(options.shape).fit(
        chains=options.chains, draws=options.draws, seed=1, device=options.device, batched=True
    )
    values, seconds = fit.posterior.values, time.perf_counter() - start
    figures = fit.diagnostics.details | {"problems": fit.diagnostics.problems}
    print_record(values, seconds, who="tfp-augbeta", **figures)


def export(options: argparse.Namespace) -> None:
    """The program, its arguments after warm-up, and TensorFlow's own next transition."""
    from tfp_augbeta.backend.programs import compiled
    from tfp_augbeta.backend.runtime import HOST, tf
    from tfp_augbeta.inference import float_precision
    from tfp_augbeta.inference.marginal.cohort import objective_for
    from tfp_augbeta.inference.mcmc.batch import Batch, run_batch
    from tfp_augbeta.inference.mcmc.chains import Jumpless
    from tfp_augbeta.inference.mcmc.kernel import RUN, STATISTICS, State
    from tfp_augbeta.inference.mcmc.warmup import warm_up
    from tfp_augbeta.inference.problem import Problem
    from tfp_augbeta.inference.settings import Settings
    from tfp_augbeta.inference.vi.fit import fit_variational
    from tfp_augbeta.joint.layout import capacity_for

    model, dtype = model_of(options.shape), "float32"
    problem = Problem(model.specification, model.dataset, capacity_for(model.dataset), HOST)
    settings = Settings("nuts", options.chains, options.draws, None, None, None, 1, "cpu", dtype)
    random, *randoms = np.random.default_rng(1).spawn(1 + options.chains)
    fit = fit_variational(objective_for(problem, dtype, random), random)
    arrays, geometry = float_precision.levelled(problem, fit.surrogate, fit.sites)
    kernel = Batch.compile(problem, dtype, settings)
    chains = Batch(
        fit.objective.undivided or Jumpless(problem, dtype), kernel, arrays, geometry, randoms
    )
    chains.start()
    stepping = warm_up(chains, None, lambda *_: None, None, lambda _: None)[0]
    state = State(*chains.snapshot(with_recent=False)["states"][0])
    plan = np.array([1, stepping.stride, stepping.depth], np.int32)
    seeds = random.integers(2**31, size=(RUN, 2), dtype=np.int32)
    arguments = problem.tensors((arrays, chains.geometry, state, stepping.step, plan, seeds), dtype)
    program = compiled(run_batch, problem.structure).experimental_get_compiler_ir(*arguments)
    options.export.mkdir(parents=True, exist_ok=True)
    (options.export / "program.mlir").write_text(program(stage="stablehlo"))
    np.savez(
        options.export / "arguments.npz",
        *(leaf for leaf in tf.nest.flatten(arguments) if leaf is not None),
    )
    np.save(options.export / "next.npy", kernel(*arguments)[0].position)
    about = {"shape": options.shape, "chains": options.chains, "draws": options.draws}
    about |= {"population": problem.structure.size, "statistics": STATISTICS}
    (options.export / "about.json").write_text(json.dumps(about))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("shape", nargs="?", default="five_effects", choices=SHAPES)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--peers", help="a Python that has NumPyro")
    action.add_argument("--export", type=Path, help="a folder for experiments.replay")
    parser.add_argument("--device", default="gpu", choices=("cpu", "gpu"))
    parser.add_argument("--chains", type=int, default=64)
    parser.add_argument("--draws", type=int, default=100)
    options = parser.parse_args()
    (export if options.export else benchmark)(options)


if __name__ == "__main__":
    main()
