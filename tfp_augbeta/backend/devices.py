"""Choose the device on which a fit runs its compiled programs."""

from tfp_augbeta.backend.runtime import HOST, tf
from tfp_augbeta.errors import InputError

_REMEDIES = {
    "gpu": "Install the package with its 'gpu' extra and check the driver",
    "tpu": "On a TPU's own host, initialise the TPU system in TensorFlow before the fit",
}


def find_device(kind: str | None, wide: bool = False) -> str:
    """The first device of this kind. With no kind, the best that has float64 if that is needed."""
    for candidate in [kind] if kind else ["gpu", "cpu"] if wide else ["tpu", "gpu", "cpu"]:
        if candidate == "cpu":
            return HOST
        if found := tf.config.list_logical_devices(candidate.upper()):
            return found[0].name
    raise InputError(
        f"TensorFlow sees no {candidate.upper()}. {_REMEDIES[candidate]}, or use device='cpu'. "
        "`tfp-augbeta doctor` lists the devices."
    )


def kind_of(device: str) -> str:
    """Such as "gpu"."""
    return tf.DeviceSpec.from_string(device).device_type.lower()
