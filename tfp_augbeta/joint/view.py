"""Give a model's joint and simulations in float64, in the caller's order of rows and levels."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tfp_augbeta.backend.runtime import Tensor, tf, tfp
from tfp_augbeta.distributions.base import off_the_bounds
from tfp_augbeta.errors import InputError
from tfp_augbeta.joint.arrays import as_tensors, lay_out
from tfp_augbeta.joint.coroutine import joint_distribution, observations, population_of
from tfp_augbeta.joint.layout import plain_layout
from tfp_augbeta.joint.response import with_prepared_response
from tfp_augbeta.joint.structure import structure_of
from tfp_augbeta.joint.terms import sample_given
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.records import Specification


class PlainView:
    """This is the coroutine that a fit samples, without the fit's tiles and padding."""

    def __init__(self, specification: Specification, dataset: Dataset):
        layout = plain_layout(dataset)
        self._structure = structure_of(specification, layout.capacity.order)
        arrays = with_prepared_response(self._structure, lay_out(specification, dataset, layout))
        self._arrays = as_tensors(arrays, "float64")

    @cached_property
    def joint(self) -> Any:
        return joint_distribution(self._structure, self._arrays)

    @cached_property
    def pinned(self) -> Any:
        return self.joint.experimental_pin(**observations(self._arrays))

    def simulate(
        self, nodes: Mapping[str, np.ndarray] | None, seed: np.random.SeedSequence
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Draw new effects, and return responses and, with dropout, each subject's last visit.

        `nodes` are the output of `from_labels`, or None to draw from the prior.
        """
        key = tf.constant(seed.generate_state(2).view(np.int32))
        drawn = self.joint.sample(seed=key) if nodes is None else self._given(nodes, key)
        y, structure = drawn[-1].numpy(), self._structure
        if not (np.abs(y) <= 2.0**53).all():
            source = "The prior drew" if nodes is None else "These are"
            raise InputError(
                f"{source} parameters so extreme that some responses overflow. "
                "Give moderate parameters, or narrower priors."
            )
        if structure.family.support == "proportion" and not structure.masses:
            y = off_the_bounds(tf.constant(y)).numpy()  # A user's own law may round onto one.
        return y, drawn[-2].numpy() if structure.hazard else None

    def _given(self, nodes: Mapping[str, np.ndarray], key: Tensor) -> list[Tensor]:
        structure, arrays, values = self._structure, self._arrays, as_tensors(nodes, "float64")
        scales = [
            ([tf.split(row, len(row)) for row in values[f.name]], f.df and values[f.df.name])
            for f in structure.factors
        ]
        *seeds, last = tfp.random.split_seed(key, len(structure.factors) + 1)
        *blocks, _ = observations(arrays)
        seeds += [*(tfp.random.sanitize_seed(last, name) for name in blocks), last]
        population = population_of(structure, arrays, values, scales)
        return sample_given(structure, arrays, population, seeds)
