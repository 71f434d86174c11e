"""Check and time programs from `experiments.export_programs` through JAX. It needs no TensorFlow.

    python -m experiments.replay_programs FILE... [--device gpu] [--threads 1]

Each file gives a line of JSON. `error` is the largest, over the results, of the error's length as
a share of the result's. `repeats` is whether every call gave the same bits. `seconds` is the median
of a call, with `--threads` of them made at once, as the chains are on a CPU.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

CALLS = 5


def _numbered(saved: dict[str, np.ndarray], prefix: str) -> list[np.ndarray]:
    return [saved[f"{prefix}_{index}"] for index in range(sum(k.startswith(prefix) for k in saved))]


def _error(found: np.ndarray, expected: np.ndarray) -> float:
    """Entries that are equal count as no error, even if they are infinite."""
    differ, size = found != expected, np.linalg.norm(expected[np.isfinite(expected)])
    return float(np.linalg.norm(found[differ] - expected[differ]) / (size or 1))


def replay(file: Path, kind: str, threads: int) -> dict:
    import jax
    from jax.extend.backend import get_backend

    jax.config.update("jax_enable_x64", True)
    device = jax.devices(kind)[0]
    with np.load(file) as archive:
        saved = dict(archive)
    start = time.perf_counter()
    program = get_backend(kind).compile_and_load(saved["text"].tobytes().decode(), [device])
    record = {"program": file.stem, "device": device.device_kind}
    record["compile_seconds"] = round(time.perf_counter() - start, 1)
    arguments = jax.device_put(_numbered(saved, "argument"), device)

    def call(_: int) -> list:
        return jax.block_until_ready(program.execute(arguments))

    first, seconds, repeats = [np.asarray(part) for part in call(0)], [], True
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(CALLS):
            start = time.perf_counter()
            again, *_ = pool.map(call, range(threads))
            seconds.append(time.perf_counter() - start)
            pairs = zip(first, again, strict=True)
            repeats &= all(a.tobytes() == np.asarray(b).tobytes() for a, b in pairs)
    record |= {"seconds": float(np.median(seconds)), "repeats": repeats}
    if expected := _numbered(saved, "expected"):
        errors = [_error(*pair) for pair in zip(first, expected, strict=True)]
        return record | {"error": float(np.max(errors))}
    # A sampler's last result has each transition's statistics, and the fourth is its leapfrogs.
    leapfrogs = float(first[-1][..., 3].sum(axis=0).max())
    return record | {"leapfrogs": leapfrogs, "ms_a_leapfrog": 1000 * record["seconds"] / leapfrogs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--device", default="gpu", choices=("cpu", "gpu"))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    for file in options.files:
        print(json.dumps(replay(file, options.device, options.threads)), flush=True)


if __name__ == "__main__":
    main()
