"""Fit a shape with NumPyro, in the peers' environment, and print its record.

    python -m experiments.twin SHAPE [SEED [DRAWS [TARGET_ACCEPT]]]

The twin shares no code with the package. It writes out the densities and the default priors of
docs/priors.md, with non-centred effects and an orthogonal design, as a careful user would.
"""

import sys
import time

import numpy as np
import pandas as pd

from experiments.record import print_record
from experiments.shapes import ORDER, SHAPES, Shape


def standardised(frame: pd.DataFrame, columns: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Orthogonal columns with a mean square of 1, and the map back to the user's units."""
    x = np.c_[np.ones(len(frame)), frame[columns]]
    back = np.linalg.inv(np.linalg.cholesky(x.T @ x / len(x)).T)
    return x @ back, back


def prior_centres(shape: Shape, y: np.ndarray) -> dict[str, float]:
    if shape.family not in ("beta", "beta_rectangular"):
        return {"mean": np.log(y.mean())}
    inside = y[(y > 0) & (y < 1)]
    mean = inside.mean()
    centres = {
        "mean": np.log(mean / (1 - mean)),
        "precision": np.log(mean * (1 - mean) / inside.var() - 1),
    }
    masses = [(name, bound) for name, bound in (("zero", 0), ("one", 1)) if name in shape.fixed]
    return centres | {name: np.log((y == bound).sum() / len(inside)) for name, bound in masses}


def main(name: str, seed: str = "1", draws: str = "1000", target: str = "0.8") -> None:
    shape = SHAPES[name]
    frame = shape.frame()
    y = frame["y"].to_numpy()
    start = time.perf_counter()
    import numpyro

    numpyro.set_host_device_count(2)
    numpyro.enable_x64(shape.wide)
    import jax
    import jax.numpy as jnp
    import numpyro.distributions as dist
    from jax.scipy.special import gammaln
    from numpyro import deterministic, factor, sample

    centres = prior_centres(shape, y)
    own_priors = {
        "precision": dist.LogNormal(3, 3),
        "alpha": dist.Uniform(),
        "shape": dist.InverseGamma(0.5, 0.5),
        "dispersion": dist.HalfCauchy(1),
    }
    labels = []

    def report(label, value):
        labels.append(label) if label not in labels else None
        return deterministic(f"={label}", value)

    def predictors():
        eta = {}
        for parameter in sorted(shape.fixed, key=ORDER.index):
            columns = shape.fixed[parameter]
            x, back = standardised(frame, columns)
            loc, scale = (
                np.r_[centres[parameter], [0] * len(columns)],
                np.r_[5, [2.5] * len(columns)],
            )
            b = sample(f"b_{parameter}", dist.Normal(loc, scale))
            eta[parameter] = x @ b
            for column, value in zip(["Intercept", *columns], back @ b, strict=True):
                report(f"b_{parameter}[{column}]", value)
        for group, effects in shape.groups.items():
            size, (codes, levels) = len(effects), pd.factorize(frame[group])
            root = jnp.diag(sample(f"sd_{group}", dist.HalfNormal(2.5).expand([size])))
            if size > 1:
                root = root @ sample(f"cor_{group}", dist.LKJCholesky(size, 1.0))
            u = sample(f"z_{group}", dist.Normal().expand([len(levels), size])) @ root.T
            back = np.eye(size)
            for parameter in eta:
                own = [k for k, effect in enumerate(effects) if effect.startswith(f"{parameter}:")]
                if own:
                    z, back[np.ix_(own, own)] = standardised(
                        frame, [effects[k].split(":")[1] for k in own[1:]]
                    )
                    eta[parameter] += u[codes, own[0]] + sum(
                        z[:, j] * u[codes, own[j]] for j in range(1, len(own))
                    )
            covariance = back @ root @ root.T @ back.T
            sds = [
                report(f"sd_{group}[{e}]", covariance[k, k] ** 0.5) for k, e in enumerate(effects)
            ]
            for i, j in zip(*np.triu_indices(size, 1), strict=True):
                report(
                    f"cor_{group}[{effects[i]}, {effects[j]}]", covariance[i, j] / sds[i] / sds[j]
                )
        return eta

    def constant(parameter):
        return report(parameter, sample(parameter, own_priors[parameter]))

    def count_model():
        log_mean = predictors()["mean"]
        r = (
            constant("shape")
            if shape.family == "nb2"
            else jnp.exp(log_mean) / constant("dispersion")
        )
        logit = log_mean - jnp.log(r)
        factor(
            "y",
            (
                gammaln(y + r)
                - gammaln(r)
                - y * jax.nn.softplus(-logit)
                - r * jax.nn.softplus(logit)
            ).sum(),
        )

    def score_model():
        eta, inside = predictors(), (y > 0) & (y < 1)
        masses = [
            (eta[name], y == bound) for name, bound in (("zero", 0), ("one", 1)) if name in eta
        ]
        if masses:
            normaliser = jnp.log1p(sum(jnp.exp(odds) for odds, _ in masses))
            factor("bounds", (sum(odds * hit for odds, hit in masses) - normaliser).sum())
        mean = jax.nn.sigmoid(eta["mean"][inside])
        phi = jnp.exp(eta["precision"][inside]) if "precision" in eta else constant("precision")
        if shape.resolution:
            phi = 1 / (1 / phi + shape.resolution**2 / (12 * mean * (1 - mean)))
        q = constant("alpha") * (1 - abs(2 * mean - 1)) if shape.family != "beta" else 0
        a = (mean - q / 2) / (1 - q) * phi
        log_beta = gammaln(phi) - gammaln(a) - gammaln(phi - a)
        log_beta += (a - 1) * np.log(y[inside]) + (phi - a - 1) * np.log1p(-y[inside])
        factor(
            "y",
            (
                log_beta if shape.family == "beta" else jnp.log(q + (1 - q) * jnp.exp(log_beta))
            ).sum(),
        )

    kernel = numpyro.infer.NUTS(
        score_model if shape.family.startswith("beta") else count_model,
        init_strategy=numpyro.infer.init_to_uniform(radius=0.2),
        target_accept_prob=float(target),
    )
    mcmc = numpyro.infer.MCMC(
        kernel, num_warmup=1000, num_samples=int(draws), num_chains=2, progress_bar=False
    )
    mcmc.run(jax.random.key(int(seed)))
    samples = mcmc.get_samples(group_by_chain=True)
    values = {label: np.asarray(samples[f"={label}"]) for label in labels}
    divergences = int(mcmc.get_extra_fields()["diverging"].sum())
    print_record(values, time.perf_counter() - start, divergences=divergences)


if __name__ == "__main__":
    main(*sys.argv[1:])
