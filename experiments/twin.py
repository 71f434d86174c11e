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
from experiments.shapes import ORDER, SHAPES
from experiments.twin_designs import logit, penalised, planned_visits, prior_centres, standardised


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
    from numpyro.distributions.transforms import ExpTransform, PowerTransform, SigmoidTransform

    centres = prior_centres(shape, frame)
    odds = [SigmoidTransform().inv, ExpTransform()]
    half_student = dist.FoldedDistribution(dist.StudentT(3, 0, 2.5))
    own_priors = {
        "precision": dist.LogNormal(3, 3),
        "alpha": dist.Uniform(),
        "shape": dist.TransformedDistribution(dist.HalfCauchy(1), PowerTransform(-2)),
        "dispersion": dist.TransformedDistribution(dist.Beta(1, 0.5), odds),
        "cut_zero": dist.Normal(-2, 5),
        "cut_one": dist.Normal(2, 5),
    }
    labels = []

    def report(label, value):
        labels.append(label) if label not in labels else None
        return deterministic(f"={label}", value)

    def regression(parameter, rows, centre, smooths=(), kept=slice(None)):
        columns = shape.fixed[parameter]
        x, back = standardised(rows, columns)
        loc, scale = np.r_[centre, [0] * len(columns)], np.r_[5, [2.5] * len(columns)]
        b = sample(f"b_{parameter}", dist.Normal(loc, scale))
        eta = x[kept] @ b
        for variable, by in smooths:
            label = f"sds_{parameter}[s({variable}{f', by={by}' if by else ''})]"
            sd = report(label, sample(label, half_student))
            z = penalised(rows, variable, by)
            overlap = x.T @ z / len(x)
            weights = sd * sample(f"w_{label}", dist.Normal().expand([z.shape[1]]))
            eta, b = eta + (z - x @ overlap) @ weights, b - overlap @ weights
        for column, value in zip(["Intercept", *columns], back @ b, strict=True):
            report(f"b_{parameter}[{column}]", value)
        return eta

    def leaving(z):
        rows = planned_visits(shape, frame)
        risk, left = rows["at_risk"].to_numpy(), rows["left"].to_numpy()
        eta = regression("dropout", rows, logit(left.sum() / risk.sum()), kept=risk)
        loading = report("loading_id[mean:Intercept]", sample("loading", dist.Normal(0, 1.5)))
        eta += loading * z[rows["subject"].to_numpy()[risk], 0]
        factor("dropout", jax.nn.log_sigmoid(np.where(left[risk], 1, -1) * eta).sum())

    def predictors():
        eta = {
            name: regression(name, frame, centres[name], shape.smooths * (name == "mean"))
            for name in ORDER
            if name in shape.fixed
        }
        for group, effects in shape.groups.items():
            size, (codes, levels) = len(effects), pd.factorize(frame[group])
            root = jnp.diag(sample(f"sd_{group}", half_student.expand([size])))
            if size > 1:
                root = root @ sample(f"cor_{group}", dist.LKJCholesky(size, 1.0))
            law = dist.Normal()
            if shape.student:
                law = dist.StudentT(report(f"df_{group}", sample("df", dist.Gamma(2, 0.1))))
            noise = sample(f"z_{group}", law.expand([len(levels), size]))
            u = noise @ root.T
            if shape.visits:
                leaving(noise)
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
        odds = log_mean - jnp.log(r)
        factor(
            "y",
            (
                gammaln(y + r) - gammaln(r) - y * jax.nn.softplus(-odds) - r * jax.nn.softplus(odds)
            ).sum(),
        )

    def trials_model():
        eta, rest = predictors()["mean"], frame["n"].to_numpy() - y
        if shape.family == "binomial":
            terms = y * eta - (y + rest) * jax.nn.softplus(eta)
        else:
            phi = constant("precision")
            a, b = phi * jax.nn.sigmoid(eta), phi * jax.nn.sigmoid(-eta)
            terms = gammaln(y + a) - gammaln(a) + gammaln(rest + b) - gammaln(b)
            terms += gammaln(phi) - gammaln(y + rest + phi)
        factor("y", terms.sum())

    def ordered_masses(eta, inside):
        low, high, log_expit = constant("cut_zero"), constant("cut_one"), jax.nn.log_sigmoid
        between = log_expit(eta[inside] - low) + log_expit(high - eta[inside])
        factor("between", (between + jnp.log(-jnp.expm1(low - high))).sum())
        factor("bounds", log_expit(low - eta[y == 0]).sum() + log_expit(eta[y == 1] - high).sum())

    def score_model():
        eta, inside = predictors(), (y > 0) & (y < 1)
        masses = [
            (eta[name], y == bound) for name, bound in (("zero", 0), ("one", 1)) if name in eta
        ]
        if masses:
            normaliser = jnp.log1p(sum(jnp.exp(odds) for odds, _ in masses))
            factor("bounds", (sum(odds * hit for odds, hit in masses) - normaliser).sum())
        if shape.family == "ordered_beta":
            ordered_masses(eta["mean"], inside)
        mean = jax.nn.sigmoid(eta["mean"][inside])
        phi = jnp.exp(eta["precision"][inside]) if "precision" in eta else constant("precision")
        if shape.resolution:
            phi = 1 / (1 / phi + shape.resolution**2 / (12 * mean * (1 - mean)))
        tails = shape.family == "beta_rectangular"
        q = constant("alpha") * (1 - abs(2 * mean - 1)) if tails else 0
        a = (mean - q / 2) / (1 - q) * phi
        log_beta = gammaln(phi) - gammaln(a) - gammaln(phi - a)
        log_beta += (a - 1) * np.log(y[inside]) + (phi - a - 1) * np.log1p(-y[inside])
        factor(
            "y",
            (jnp.log(q + (1 - q) * jnp.exp(log_beta)) if tails else log_beta).sum(),
        )

    model = count_model if shape.family.startswith("nb") else score_model
    kernel = numpyro.infer.NUTS(
        trials_model if shape.family.endswith("binomial") else model,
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
