"""Evaluate blocks of rows at a fit's draws, given one factor's effects or with them integrated."""

from typing import Any

import numpy as np

from tfp_augbeta.analysis.loo import programs
from tfp_augbeta.analysis.loo.blocks import Block, Sets, Shape
from tfp_augbeta.analysis.loo.proposal import fit_proposal
from tfp_augbeta.analysis.parameters import Parameters, row_predictors
from tfp_augbeta.backend.programs import bound_program
from tfp_augbeta.backend.runtime import tf
from tfp_augbeta.inference.marginal.quadrature import lattice_rule
from tfp_augbeta.joint.arrays import Arrays, Group, as_tensors, schedule_of
from tfp_augbeta.joint.response import with_prepared_response
from tfp_augbeta.joint.structure import structure_of
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.records import Specification
from tfp_augbeta.spec.response import TRIALS

_DRAWS = 50  # For each call of a program, so that any number of draws compiles it once.


def _as_arrays(nest: Any) -> Any:
    return tf.nest.map_structure(np.asarray, nest)


class Evaluator:
    """An evaluator of log-likelihoods given all the group effects, which `parameters` must hold."""

    def __init__(
        self,
        specification: Specification,
        dataset: Dataset,
        parameters: Parameters,
        dtype: str,
        order: tuple[int, ...] = (),
    ):
        self.specification, self.dataset, self.parameters = specification, dataset, parameters
        self._dtype, self._structure = dtype, structure_of(specification, order)
        self._integrated = [specification.factors[index].name for index in order]
        trials = {TRIALS: dataset.offsets[TRIALS][None]} if TRIALS in dataset.offsets else {}
        flat = Arrays(np.ones((1, len(dataset))), dataset.y, (), {}, {}, trials, (), np.zeros(()))
        self._all = with_prepared_response(self._structure, flat)
        self.shape = Shape.holding(np.ones(1, int))
        self._programs: dict[Any, Any] = {}

    def _run(self, function: Any, *arguments: Any) -> Any:
        tensors = as_tensors(arguments, self._dtype)
        if function not in self._programs:
            self._programs[function] = bound_program(function, self._structure, "/CPU:0", *tensors)
        return _as_arrays(self._programs[function](*tensors))

    def _over_draws(self, function: Any, shared: tuple[Any, ...], draws: Any) -> Any:
        count, parts = len(self.parameters), []
        shared = as_tensors(shared, self._dtype)
        for first in range(0, count, _DRAWS):
            chosen = np.arange(first, first + _DRAWS) % count
            some = tf.nest.map_structure(lambda part, chosen=chosen: part[chosen], draws)
            parts.append(self._run(function, *shared, some))
        return tf.nest.map_structure(lambda *pieces: np.concatenate(pieces)[:count], *parts)

    def _arrays(self, block: Block) -> Arrays:
        return self._all.take((0, block.rows))._replace(mask=block.mask.astype(float))

    def _predictors(self, block: Block) -> dict[str, np.ndarray]:
        flat = row_predictors(
            self.specification, self.dataset, self.parameters, block.rows.ravel(), self._integrated
        )
        return {
            name: part.reshape(len(part), *(block.rows.shape if part.shape[1] > 1 else (1, 1)))
            for name, part in flat.items()
            if name != TRIALS
        }

    def given_effects(self, block: Block) -> np.ndarray:
        """Return the `[draws, height, tiles]` log-likelihoods given the drawn group effects."""
        return self._over_draws(
            programs.given_effects, (self._arrays(block),), self._predictors(block)
        )


class Integrator(Evaluator):
    """An evaluator that integrates out the effects of the factor at `index`, given the others'.

    Each draw has its own shift of the nodes, so that their errors average out. `centres` are the
    levels' `[levels, K]` effects at which the search for each set's posterior starts.
    """

    def __init__(
        self,
        specification: Specification,
        dataset: Dataset,
        parameters: Parameters,
        dtype: str,
        index: int,
        centres: np.ndarray,
        nodes: int | None = None,
    ):
        super().__init__(specification, dataset, parameters, dtype, (index,))
        factor, grouping = specification.factors[index], dataset.groupings[index]
        self.codes, self.levels = grouping.codes, Sets.by_code(grouping.codes)
        self.shape = Shape.holding(self.levels.sizes)
        self._loadings = grouping.loadings @ factor.basis
        self._plain = np.abs(self._loadings - 1).max(axis=0) < 1e-12
        self._centres = np.linalg.solve(factor.basis, centres.T).T
        size = len(factor.effects)
        self.nodes = nodes or min(8 * 2**size, 256)
        self._survey_nodes = self.nodes * int(np.clip(len(parameters) // 100, 1, 4))
        roots = np.linalg.solve(factor.basis, parameters.roots[factor.name])
        self._scales = _lower_triangles(roots)
        self._covariance = np.median(roots @ roots.swapaxes(1, 2), axis=0)
        if np.linalg.eigvalsh(self._covariance)[0] <= 0:
            self._covariance = np.mean(roots @ roots.swapaxes(1, 2), axis=0)
        self._others: dict[str, Any] = (
            {"df": parameters.dfs[factor.name][:, None]} if factor.df else {}
        )
        self._schedule, hazard = None, specification.hazard
        if hazard and hazard.factor == index and dataset.stays:
            count = len(grouping.levels)
            self._schedule = schedule_of(hazard, dataset.stays, np.arange(count), count)
            self._others["hazard"] = tuple(map(parameters.coefficients.get, ("dropout", "loading")))

    def _arrays(self, block: Block) -> Arrays:
        cells = np.moveaxis(self._loadings[block.rows], -1, 0)
        group = Group(
            None if self.shape.single else block.slots.astype(np.int32),
            tuple(None if plain else z for plain, z in zip(self._plain, cells, strict=True)),
            np.zeros(self.shape.tiles),
        )
        owners = np.zeros(self.shape.tiles, int)
        owners[block.slots[0]] = self.codes[block.rows[0]]
        schedule = self._schedule and self._schedule.take(owners)
        return super()._arrays(block)._replace(groups=(group,), schedule=schedule)

    def _rule(self, count: int, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        noise, log_weights = lattice_rule(count, shifts)
        return noise[..., None], log_weights[..., None]

    def integrals(self, block: Block) -> programs.Integrals:
        """Fit a proposal to the block, and integrate at every draw, returning NumPy arrays."""
        random = np.random.default_rng(block.rows[0, :4])
        arrays, predictors = as_tensors(self._arrays(block), self._dtype), self._predictors(block)
        size, factor = len(self._covariance), self._structure.factors[0]
        typical = {
            name: part.mean(axis=0) if part[0].size > 1 else np.median(part, axis=0)
            for name, part in predictors.items()
        }
        rule = self._rule(self._survey_nodes, random.random(size))
        others = tf.nest.map_structure(lambda part: np.median(part, axis=0), self._others)
        draw = programs.Draw(typical, np.linalg.cholesky(self._covariance), *rule, others)
        draw = as_tensors(draw, self._dtype)
        centre = np.zeros((self.shape.tiles, size))
        centre[block.slots[0]] = self._centres[self.codes[block.rows[0]]] * block.mask[:1].T
        proposal = fit_proposal(
            lambda proposal, trust: self._run(
                programs.survey, arrays, proposal, draw, float(trust)
            ),
            block,
            list(
                zip(factor.parameters, np.moveaxis(self._loadings[block.rows], -1, 0), strict=True)
            ),
            {name: typical[name] for name in self._structure.varying},
            np.linalg.inv(self._covariance),
            centre,
            factor.effect_law,
            others["df"].item() if factor.df else None,
        )
        rule = self._rule(self.nodes, random.random((len(self.parameters), size)))
        draws = programs.Draw(predictors, self._scales, *rule, self._others)
        return self._over_draws(programs.integrate, (arrays, proposal), draws)


def _lower_triangles(roots: np.ndarray) -> np.ndarray:
    """Convert square roots of covariances to Cholesky factors with a strictly positive diagonal."""
    lower = np.linalg.qr(roots.swapaxes(1, 2)).R.swapaxes(1, 2)
    diagonal = np.diagonal(lower, axis1=1, axis2=2)
    lower = lower * np.where(diagonal < 0, -1, 1)[:, None]
    least = 1e-4 * np.linalg.norm(lower, axis=2) + 1e-12
    return lower + np.maximum(least - np.abs(diagonal), 0)[..., None] * np.eye(lower.shape[1])
