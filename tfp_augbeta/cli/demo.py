"""`tfp-augbeta demo`: simulate a trial like LS-1, and fit the paper's model to it."""

from typing import Annotated, Any

from typer import Exit, Option

import tfp_augbeta as ab
from tfp_augbeta.cli.options import Format, Method, Output, Progress, Seed
from tfp_augbeta.cli.output import INTERRUPTED, fit_quietly, print_fit, was_interrupted
from tfp_augbeta.cli.streams import note

# Wang and Luo's Table 3, for the one-augmented Beta rectangular model.
TABLE_3 = {
    "b_mean[Intercept]": 1.599,
    "b_mean[trt]": -0.061,
    "b_mean[time]": -0.078,
    "b_mean[trt:time]": 0.002,
    "b_precision[Intercept]": 3.338,
    "b_precision[trt]": -0.075,
    "b_precision[time]": -0.057,
    "b_precision[trt:time]": 0.004,
    "b_one[Intercept]": -6.367,
    "b_one[trt]": -0.5,
    "sd_id[mean:Intercept]": 0.654,
    "sd_id[precision:Intercept]": 0.588,
    "sd_id[one:Intercept]": 2.632,
    "cor_id[mean:Intercept, precision:Intercept]": 0.643,
    "cor_id[mean:Intercept, one:Intercept]": 0.646,
    "cor_id[precision:Intercept, one:Intercept]": -0.041,
    "alpha": 0.053,
}
MODEL: dict[str, Any] = {
    "formula": "eqvas ~ trt * time + (1 | s | id)",
    "family": "beta_rectangular",
    "bounds": (0, 100),
    "precision": "~ trt * time + (1 | s | id)",
    "one": "~ trt + (1 | s | id)",
}


def simulated_trial(subjects: int, seed: int | None) -> Any:
    """Simulate a trial like LS-1, as a frame with the columns id, trt, time and eqvas."""
    import numpy as np
    import pandas as pd

    from tfp_augbeta.inference.settings import check_seed

    random = np.random.default_rng(check_seed(seed))
    # The paper reports 1 to 7 yearly visits, with mean 4.73 and sd 1.70.
    visits = 1 + random.binomial(6, random.beta(2.12, 1.29, subjects))
    design = pd.DataFrame({"id": np.repeat(np.arange(subjects), visits)})
    design["trt"], design["time"] = design["id"] % 2, design.groupby("id").cumcount()
    return ab.Model(data=design, **MODEL).simulate(TABLE_3, seed=seed)


def demo(
    subjects: Annotated[int, Option(min=200, max=100_000, help="LS-1 had 1741.")] = 1741,
    method: Method = "nuts",
    seed: Seed = 1,
    progress: Progress = None,
    output: Output = Format.table,
) -> None:
    """Simulate a Parkinson's trial like LS-1, and fit it."""
    import pandas as pd

    model = ab.Model(data=simulated_trial(subjects, seed), **MODEL)
    note(
        "These data are simulated, not real: a trial like LS-1, drawn from the estimates in\n"
        "Table 3 of Wang and Luo. The column 'truth' has the values that they were drawn from.\n"
    )
    truth = pd.Series(TABLE_3, name="truth")
    fit = fit_quietly(model, method=method, seed=seed, progress=progress)
    print_fit(fit, output, 0.95, truth)
    if was_interrupted(fit):
        raise Exit(INTERRUPTED)
