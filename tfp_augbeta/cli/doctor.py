"""`tfp-augbeta doctor`."""

import platform

import typer

import tfp_augbeta as ab

_LIBRARIES = ("tensorflow", "tensorflow-probability", "numpy", "scipy", "pandas", "arviz-stats")


def doctor() -> None:
    """Show versions and devices, and check each device's gradient against the CPU's."""
    from importlib.metadata import distributions

    print(f"tfp-augbeta {ab.__version__}")
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    for name in _LIBRARIES:
        found = next(iter(distributions(name=name)), None)
        print(name, found.version if found else "is not installed under that name", flush=True)

    from tfp_augbeta.backend.devices import devices_of

    print()
    model, passed = _trial(), []
    for kind in ("cpu", "gpu", "tpu"):
        names = devices_of(kind)
        passed += [_check(model, name) for name in names]
        if not names:
            print(f"No {kind.upper()} was found.")
    if not all(passed):
        raise typer.Exit(1)


def _check(model: ab.Model, device: str) -> bool:
    from tfp_augbeta.backend.runtime import tf
    from tfp_augbeta.inference.gradient_check import MOST_ERROR, gradient_error

    try:
        error = gradient_error(model.specification, model.dataset, device)
    except tf.errors.OpError as failure:
        print(f"{device}: FAILED to run a compiled gradient. {failure.message}")
        return False
    passed = error <= MOST_ERROR
    print(
        f"{device}: {'ok' if passed else 'FAILED'}. Its float32 gradient differs from the CPU's "
        f"float64 one by {error:.0e}, and the limit is {MOST_ERROR:.0e}."
    )
    return passed


def _trial() -> ab.Model:
    """Scores with a mass at one and correlated effects, which use most of the operations."""
    import numpy as np
    import pandas as pd

    random, subject = np.random.default_rng(0), np.repeat(np.arange(50), 4)
    scores = np.where(random.random(200) < 0.1, 1, random.beta(6, 3, 200))
    data = pd.DataFrame({"id": subject, "x": random.normal(size=200), "y": scores})
    return ab.Model("y ~ x + (1 | s | id)", data, "beta_rectangular", one="~ (1 | s | id)")
