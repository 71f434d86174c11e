"""Time and memory of the paper's model on simulated cohorts, one process for each size.

    python -m experiments.cohort [SUBJECTS ...] [--method nuts --draws 100]

210,000 subjects have about a million rows. `--reference` compares ADVI with a normal posterior at
the mode and curvature that 256 nodes for each subject give. That takes several times as long.
"""

import argparse
import json
import resource
import runpy
import sys
import time
import warnings
from functools import partial

import pandas as pd

from experiments import cases
from experiments.options import markdown
from experiments.processes import record_of
from experiments.shapes import SHARED

_DETAILS = ("warmup", "r_hat", "ess_bulk", "divergences")


def measure(subjects: int, method: str, draws: int, reference: bool) -> dict:
    data = runpy.run_path(str(SHARED / "peers" / "cases.py"))["simulate"]("ls1", subjects=subjects)
    start = time.perf_counter()
    import tfp_augbeta as ab
    from tfp_augbeta.cli.demo import TABLE_3

    warnings.simplefilter("ignore", ab.FitWarning)
    model = ab.Model(data=data, **cases.keywords("ls1"))
    length = {"chains": 2, "draws": draws, "thin": 1} if method == "nuts" else {}
    fit = model.fit(method, seed=1, **length)
    table = fit.summary()
    record = {
        "rows": len(data),
        "seconds": time.perf_counter() - start,
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "sds from the truth": ((table.estimate - pd.Series(TABLE_3)) / table.sd).abs().max(),
        "problems": len(fit.diagnostics.problems),
    }
    if method == "nuts":
        return record | {key: fit.diagnostics.details[key] for key in _DETAILS}
    if reference:
        right = normal_posterior(model)
        widths = (table.upper - table.lower) / (right.quantile(0.975) - right.quantile(0.025))
        shifts = (table.estimate - right.mean()) / right.std()
        record |= {"shift": shifts.abs().max(), "width": widths.min(), "to": widths.max()}
    return record | {"gradient, ms": gradient_milliseconds(model)}


def normal_posterior(model) -> pd.DataFrame:
    """Draws of the labels, from a search and central differences on a rule that no fit uses."""
    import numpy as np

    from tfp_augbeta.inference.marginal.cohort import Cohort
    from tfp_augbeta.inference.marginal.optimize import bfgs
    from tfp_augbeta.inference.problem import Problem
    from tfp_augbeta.joint.layout import capacity_for

    problem = Problem(model.specification, model.dataset, capacity_for(model.dataset), "/CPU:0")
    random = np.random.default_rng(7)
    cohort = Cohort(problem, "float32", random)
    density = partial(cohort.accurately, seed=7, nodes=256)
    mode = bfgs(density, cohort.find_mode(), np.linalg.inv(problem.unit_steps()), close=0.05)
    slopes = [density(mode.theta - s)[1] - density(mode.theta + s)[1] for s in mode.scale.T]
    curvature = np.array(slopes) @ mode.scale / 2
    root = mode.scale @ np.linalg.cholesky(np.linalg.inv((curvature + curvature.T) / 2))
    noise = random.standard_normal((100_000, len(root)))
    return pd.DataFrame(problem.labelled(mode.theta + noise @ root.T))


def gradient_milliseconds(model) -> float:
    """Of the density that NUTS samples, in float32 on one core."""
    import numpy as np

    from tfp_augbeta.inference import gradient_check
    from tfp_augbeta.inference.problem import Problem
    from tfp_augbeta.inference.reparam.sites import first_sites
    from tfp_augbeta.inference.reparam.surrogate import normal_surrogate
    from tfp_augbeta.inference.reparam.target import Geometry
    from tfp_augbeta.joint.layout import capacity_for

    problem = Problem(model.specification, model.dataset, capacity_for(model.dataset), "/CPU:0")
    theta = problem.start()
    geometry = Geometry(
        normal_surrogate(theta, np.eye(len(theta))), first_sites(problem, theta), [0.0]
    )
    arguments = problem.tensors(
        (problem.arrays, geometry, np.zeros((1, problem.dimension))), "float32"
    )
    program, times = problem.bind(gradient_check.gradient, *arguments), []
    for _ in range(9):
        start = time.perf_counter()
        program(*arguments).numpy()
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("subjects", nargs="*", type=int, default=[2100, 21_000, 210_000])
    parser.add_argument("--method", default="advi")
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--reference", action="store_true", help="compare with a finer rule")
    parser.add_argument("--here", action="store_true", help="one size, in this process")
    options = parser.parse_args()
    if options.here:
        print(
            json.dumps(
                measure(options.subjects[0], options.method, options.draws, options.reference)
            )
        )
        return
    flags = ["--here", "--method", options.method, "--draws", options.draws]
    flags += ["--reference"] * options.reference
    records = [
        record_of(sys.executable, "-m", "experiments.cohort", n, *flags) for n in options.subjects
    ]
    print(markdown(pd.DataFrame(records).set_index("rows"), 2))


if __name__ == "__main__":
    main()
