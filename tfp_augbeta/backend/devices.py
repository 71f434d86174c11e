"""Choose the device on which a fit runs its compiled programs."""

from contextlib import AbstractContextManager
from typing import Any

from tfp_augbeta.backend.jax_programs import jax_device
from tfp_augbeta.backend.runtime import HOST, tf
from tfp_augbeta.errors import InputError

TPU = "/device:TPU:0"  # TensorFlow does not know this device. Its programs run through JAX.
_MISSING = {
    "gpu": (
        "TensorFlow sees no GPU. Install the package with its 'gpu' extra, which is for Linux and "
        "WSL2, and check the driver. With TF_CPP_MIN_LOG_LEVEL=0 set, TensorFlow gives its reason."
    ),
    "tpu": "JAX sees no TPU. On a TPU's own host, use pip to install the package's 'tpu' extra.",
}


def devices_of(kind: str) -> list[str]:
    """List the names of the devices of this kind."""
    if kind == "tpu":
        return [TPU] if jax_device() else []
    return [device.name for device in tf.config.list_logical_devices(kind.upper())]


def find_device(kind: str | None, large: bool = False) -> str:
    """Return the first device of this kind. With no kind, only a `large` job leaves the CPU."""
    if kind == "cpu" or not (kind or large):
        return HOST
    found = devices_of(kind or "gpu")
    if kind and not found:
        raise InputError(
            f"{_MISSING[kind]} Or use device='cpu'. `tfp-augbeta doctor` lists the devices."
        )
    return found[0] if found else HOST


def kind_of(device: str) -> str:
    """Return "cpu", "gpu" or "tpu"."""
    return tf.DeviceSpec.from_string(device).device_type.lower()


def tensors_on(device: str) -> AbstractContextManager[Any]:
    """Return the context in which to make a device's tensors. A TPU's stay on the host."""
    return tf.device(HOST if device == TPU else device)
