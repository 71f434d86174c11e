"""Fit under a strategy, which must be made before TensorFlow starts, and save what was found.

python sharded_fit.py FOLDER [WORKER], with TF_CONFIG set for a worker.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import tensorflow as tf


def main(folder, worker=None):
    if worker is None:
        cpu, parts = tf.config.list_physical_devices("CPU")[0], 3
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * parts
        )
        strategy = tf.distribute.MirroredStrategy([f"CPU:{part}" for part in range(parts)])
    else:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()

    from support import count_data, count_model

    import tfp_augbeta as ab
    from tfp_augbeta.inference import run
    from tfp_augbeta.inference.gradient_check import gradient
    from tfp_augbeta.inference.reparam.target import log_density

    found, sample = {}, run.sample

    def compared(chains, *rest):
        """The sharded density and gradient beside the plain ones, at the chains' last states."""
        posterior, problem = sample(chains, *rest), chains.problem
        position, found["density"], found["gradient"] = chains._states[0]
        arrays, geometry = run.float_precision.levelled(problem, *chains.geometry[:2])
        plain = problem.structure, *problem.tensors((arrays, geometry, position), "float64")
        found.update(plain_density=log_density(*plain), plain_gradient=gradient(*plain))
        masks = strategy.experimental_local_results(chains._arrays[0])
        found.update(devices=[mask.device for mask in masks], rows=np.sum(masks, (1, 2)))
        together = tf.function(chains._kernel.value_and_gradient, autograph=False)
        graph = together.get_concrete_function(chains._arrays, chains._geometry, position).graph
        found["programs"] = [op.device for op in graph.get_operations() if "Call" in op.type]
        return posterior

    refusals = []
    if worker is not None:
        others = count_model(count_data(seed=int(worker)))
        for model, extra in ((others, {}), (count_model(), {"checkpoint": Path(folder) / worker})):
            try:
                model.fit(strategy=strategy, **extra)
            except ab.InputError as error:
                refusals.append(str(error))
    warnings.simplefilter("ignore", ab.FitWarning)
    run.sample = compared
    seeds = iter([5 + int(worker or 0)])
    sys.modules["tfp_augbeta.inference.settings"].check_seed = lambda _: next(seeds)
    fit = count_model().fit(strategy=strategy, chains=32, draws=60, warmup=40)
    fit.save(Path(folder) / f"fit{worker or ''}")
    np.savez(Path(folder) / f"found{worker or ''}", refusals=refusals, **found)


if __name__ == "__main__":
    main(*sys.argv[1:])
