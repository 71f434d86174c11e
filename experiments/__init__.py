"""Benchmarks and studies, on the public interface. Run them with `python -m experiments.NAME`."""
