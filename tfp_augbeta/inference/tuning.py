"""The budgets that more than one method spends. A threshold of one module stays in that module.

Budgets count `Problem.work`, the rough cost of one gradient, so that no result depends on a clock.
"""

# The finer rule that corrects and checks ADVI has this many times the nodes of the usual one.
REFINEMENT = 8
