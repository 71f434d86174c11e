"""This module holds the budgets of computation, and the constants that several modules share.

Budgets count `Problem.work`, the rough cost of one gradient, so that no result depends on a clock.
A threshold of one module stays at the top of that module.
"""

# The finer rule that corrects and checks ADVI has this many times the nodes of the usual one.
REFINEMENT = 8

# Each of these is divided by the work to give a count. Raising one buys accuracy with time.
NODE_BUDGET = 400_000  # Quadrature nodes for each subject.
ELBO_BUDGET = 400_000  # Extra antithetic pairs of draws for each step on the ELBO.
SHAPE_CHECK_BUDGET = 3_000_000  # Draws that compare the surrogate with the posterior.
NODE_CHECK_BUDGET = 200_000  # Pairs of points that compare the usual rule with a finer one.
FLOAT_CHECK_BUDGET = 400_000  # Draws that compare float32 with float64.
WEIGHTS_BUDGET = 50_000_000  # ADVI's draws that get importance weights.

# These choose how the marginal log posterior is evaluated.
SMALL_WORK = 30_000  # Under this, a call's overhead is about the cost of one θ, so θs are batched.
TWO_PAIRS_WORK = 50_000  # Up to this, outer factors get two antithetic pairs of draws, not one.
UNCOMPILED_WORK = 10**6  # Past this, an evaluation without XLA takes too much memory.

# These are for one NUTS chain, and count leapfrog steps times their work.
LEAPFROG_OVERHEAD = 10_000  # This is added to each step's work, for the kernel's bookkeeping.
CHEAP_CHAIN = 1e9  # Under this, about half of start-up, a chain is extended just to raise its ESS.
CHAIN_BUDGET = 1.5e10  # Past this, about half a minute, a chain is not extended even to converge.
RUN_BUDGET = 2e7  # Divided by the work between tree nodes, it limits the transitions in one call.
# Between these values of the work, warm-up's target acceptance rate goes from high to usual.
CHEAP_GRADIENT, COSTLY_GRADIENT = 3_000, 20_000

# Past this many chains times the work, NUTS uses any GPU. One step of all the chains then takes
# milliseconds on a CPU, which should outweigh a GPU's return to the host. This has not been timed.
GPU_WORK = 1_000_000

# These are for maximum likelihood, and count quadrature nodes times their work.
QUADRATURE_BUDGET = 6e7  # One evaluation of the likelihood may cost this much.
CALL_OVERHEAD = 3000  # Calling the compiled program adds this to the work of each node.
