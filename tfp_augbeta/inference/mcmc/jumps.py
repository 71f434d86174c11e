"""Let each subject jump between the modes of its effects, which a trajectory cannot cross.

Given everything else the subjects are independent. Each is offered some new points beside its
present one, and takes one in proportion to its importance weight. That leaves the posterior
unchanged (Andrieu, Doucet and Holenstein's conditional importance resampling).
"""

import numpy as np

from tfp_augbeta.inference.marginal.log_prob import Nodes
from tfp_augbeta.inference.marginal.posterior import MarginalPosterior
from tfp_augbeta.inference.reparam.surrogate import Surrogate
from tfp_augbeta.inference.reparam.target import Geometry

_WIDE = 2.5  # The wide proposal has this many times the sd of the site's own.


class Jumps:
    """This proposes effects equally from the site, the site widened, and the effects' prior."""

    def __init__(self, marginal: MarginalPosterior, geometry: Geometry):
        self._marginal = marginal
        marginal.use(geometry.sites)
        site = geometry.sites.factors[-1]
        precision = marginal.problem.effect_precisions(geometry.surrogate.mean)[-1]
        root = np.linalg.cholesky(site.whole(precision))
        # This is the effects' prior, in the coordinates of the noise.
        scale = root.swapaxes(1, 2) @ np.linalg.cholesky(np.linalg.inv(precision))
        self._centre = -np.linalg.solve(root, site.pull.T[..., None])[..., 0].T
        self._scale, self._whitener = (np.moveaxis(m, 0, -1) for m in (scale, np.linalg.inv(scale)))
        self._log_det = np.linalg.slogdet(scale)[1]

    def _offers(self, random: np.random.Generator) -> np.ndarray:
        noise = random.standard_normal(self._marginal.inner.shape)
        source = random.integers(3, size=(len(noise), 1, noise.shape[-1]))
        from_law = self._centre + np.einsum("kli,mli->mki", self._scale, noise)
        return np.where(source == 2, from_law, np.where(source == 1, _WIDE, 1) * noise)

    def _log_offer_density(self, noise: np.ndarray) -> np.ndarray:
        squares = np.square(noise).sum(axis=1)
        whitened = np.einsum("kli,mli->mki", self._whitener, noise - self._centre)
        near = np.logaddexp(
            -squares / 2, -squares / (2 * _WIDE**2) - noise.shape[1] * np.log(_WIDE)
        )
        return np.logaddexp(near, -np.square(whitened).sum(axis=1) / 2 - self._log_det)

    def move(
        self, surrogate: Surrogate, position: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Return a new position, in which only the subjects' noise differs."""
        problem = self._marginal.problem
        ends = np.cumsum([problem.structure.size, *(k * n for k, n in problem.noise_shapes)])
        x, *flat = np.split(position, ends[:-1])
        *outer, present = (z.reshape(s) for z, s in zip(flat, problem.noise_shapes, strict=True))
        offers = self._offers(random)
        offers[0] = present
        nodes = Nodes((*outer, offers), -self._log_offer_density(offers))
        theta = surrogate.forward(x.astype(float))[0]
        weights = self._marginal.read(
            theta, problem.tensors(nodes, self._marginal.dtype)
        ).weights.numpy()
        passed = weights.cumsum(axis=0)[:-1] < random.random(len(present.T))
        chosen = np.take_along_axis(offers, passed.sum(axis=0)[None, None], axis=0)
        return np.concatenate([position[: ends[-2]], chosen.ravel()])
