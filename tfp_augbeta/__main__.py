"""`python -m tfp_augbeta` is the `tfp-augbeta` command."""

from tfp_augbeta.cli import main

main()
