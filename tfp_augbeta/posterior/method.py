"""Describe in words how a fit's estimates were made."""

from typing import Any

from tfp_augbeta.errors import counted
from tfp_augbeta.posterior.record import Posterior
from tfp_augbeta.posterior.summary import heavy_tailed


def describe_method(posterior: Posterior) -> str:
    """Describe the fitting method, with a line for each estimate that is a median, not a mean."""
    details = posterior.details
    if posterior.point:
        return f"Maximum likelihood{_integration(details)}; standard errors and Wald intervals."
    chains, draws = next(iter(posterior.values.values())).shape
    how = f"NUTS, {chains} x {draws:,} draws"
    if posterior.method == "advi":
        how = "ADVI, finished by NUTS" if details.get("sampled") else "ADVI, an approximation"
    setting = f"seed {details['seed']}, {details['dtype']}{_hardware(details)}"
    lines = [f"{how} ({setting}); posterior means and intervals."]
    if details.get("sampled"):
        lines.append(f"NUTS made the draws because ADVI failed a check: {details['doubts'][0]}.")
    if "superchains" in details:
        lines.append(f"R-hat is nested, over {details['superchains']} sets of chains.")
    lines += [
        f"The upper tail of '{label}' is too long for a mean, so its estimate is the median "
        "and its sd is half the central 68% interval."
        for label in heavy_tailed(posterior.values)
    ]
    return "\n".join(lines)


def _hardware(details: dict[str, Any]) -> str:
    device = details.get("device", "cpu").upper()
    if "shards" in details:
        return f", {counted(details['shards'], f'{device} shard')}"
    return "" if device == "CPU" else f", {device}"


def _integration(details: dict[str, Any]) -> str:
    if details["integration"] == "none":
        return ""
    error = details["integration_error"]
    accuracy = "not known" if error is None else f"about {error:.1g}"
    if details["integration"] == "Laplace":
        return f" by the Laplace approximation (log-likelihood error {accuracy})"
    return (
        f" by adaptive quadrature ({details['nodes']:,} {details['integration']} nodes, "
        f"log-likelihood error {accuracy})"
    )
