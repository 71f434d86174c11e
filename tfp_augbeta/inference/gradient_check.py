"""Check each device's compiled float32 gradient against the CPU's in float64."""

import numpy as np

from tfp_augbeta.backend.runtime import HOST, Tensor, tf
from tfp_augbeta.inference.mcmc.chains import first_geometry
from tfp_augbeta.inference.problem import Problem
from tfp_augbeta.inference.reparam.target import Geometry, log_density
from tfp_augbeta.joint.arrays import Arrays, as_tensors
from tfp_augbeta.joint.layout import capacity_for
from tfp_augbeta.joint.structure import Structure
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.records import Specification

MOST_ERROR = 1e-4  # The relative error allowed. Products in bfloat16 or TF32 err by about 1e-3.


def gradient(structure: Structure, arrays: Arrays, geometry: Geometry, position: Tensor) -> Tensor:
    """Return the gradient of the log density that NUTS samples."""
    with tf.GradientTape() as tape:
        tape.watch(position)
        value = log_density(structure, arrays, geometry, position)
    return tape.gradient(value, position)


def gradient_error(specification: Specification, dataset: Dataset, device: str) -> float:
    """Return the relative error, in Euclidean norm, of a batch of gradients on this device."""
    problem = Problem(specification, dataset, capacity_for(dataset), device)
    position = 0.3 * np.random.default_rng(0).standard_normal((4, problem.dimension))
    given = problem.arrays, first_geometry(problem), position
    with tf.device(HOST):
        exact = gradient(problem.structure, *as_tensors(given, "float64")).numpy()
    arguments = problem.tensors(given, "float32")
    found = problem.bind(gradient, *arguments)(*arguments).numpy()
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))
