"""Gather the group terms of all formulas into one record for each grouping factor."""

import re
from collections.abc import Mapping
from copy import replace
from math import inf

import numpy as np

from tfp_augbeta.effect_laws import EFFECT_LAWS
from tfp_augbeta.errors import InputError, choices
from tfp_augbeta.spec.design import Design
from tfp_augbeta.spec.formula.parse import Formula, GroupTerm
from tfp_augbeta.spec.laws import PriorSpec, read_law
from tfp_augbeta.spec.predictors import Designs
from tfp_augbeta.spec.priors import DEFAULT_CORRELATION, DEFAULT_SD, PriorChoices
from tfp_augbeta.spec.records import Factor, Node, correlated_pairs

MOST_EFFECTS = 16  # Correlations grow as the square of the effects: 16 have 120.


def gather_factors(
    formulas: Mapping[str, Formula], source: Designs, priors: PriorChoices
) -> tuple[Factor, ...]:
    """Build the grouping factors, in the order in which the formulas first name them."""
    terms: dict[frozenset[str], list[tuple[str, GroupTerm]]] = {}
    for parameter, formula in formulas.items():
        for term in formula.groups:
            terms.setdefault(frozenset(term.factor), []).append((parameter, term))
    factors, stems = [], set()
    for shared in terms.values():
        stem = re.sub(r"\W", "_", ":".join(shared[0][1].factor))
        while stem in stems:
            stem += "_"
        stems.add(stem)
        factors.append(_factor(stem, shared, source, priors))
    return tuple(factors)


def with_laws(
    factors: tuple[Factor, ...], laws: object, links: Mapping[str, str], priors: PriorChoices
) -> tuple[Factor, ...]:
    """Apply the `group_distribution=` argument, given each parameter's link."""
    if laws is None:
        return factors
    if not isinstance(laws, Mapping):
        raise InputError(
            f"group_distribution must be a mapping like {{'id': 'student'}}, not {laws!r}."
        )
    by_name = {factor.name: factor for factor in factors}
    for name, law in laws.items():
        if name not in by_name:
            advice = choices(name, by_name) if by_name else f"Add a term such as (1 | {name})."
            raise InputError(f"group_distribution names '{name}', which groups nothing. {advice}")
        if not isinstance(law, str) or law not in EFFECT_LAWS:
            raise InputError(
                f"The effects of '{name}' cannot have the law {law!r}. {choices(law, EFFECT_LAWS)}"
            )
        factor, df = by_name[name], None
        EFFECT_LAWS[law].check(name, factor.effects, links[factor.parameters[0]])
        if default := EFFECT_LAWS[law].df_prior:
            prior = priors.find(factor.df_label, (0, inf)) or read_law(default, "df")
            df = Node(f"df_{factor.node_name.removeprefix('u_')}", "df", (prior,))
        by_name[name] = replace(factor, law=law, df=df)
    return tuple(by_name.values())


def _factor(
    stem: str, terms: list[tuple[str, GroupTerm]], source: Designs, priors: PriorChoices
) -> Factor:
    columns = terms[0][1].factor
    name = ":".join(columns)
    designs = tuple(
        (parameter, source.freeze(term.effects, f"the {parameter} formula's term for '{name}'"))
        for parameter, term in terms
    )
    effects = tuple(f"{owner}:{column}" for owner, design in designs for column in design.columns)
    _check_effects(name, designs, effects)

    members: dict[object, list[int]] = {}
    owners = [(n, term) for n, (_, term) in enumerate(terms) for _ in designs[n][1].columns]
    for effect, (number, term) in enumerate(owners):
        members.setdefault((term.tag or number) if term.correlated else (effect,), []).append(
            effect
        )
    blocks = tuple(tuple(block) for block in members.values())
    pairs = correlated_pairs(blocks)

    sd_labels = [f"sd_{name}[{effect}]" for effect in effects]
    cor_labels = [f"cor_{name}[{effects[i]}, {effects[j]}]" for i, j in pairs]
    sds = [priors.find(label, (0, inf)) for label in sd_labels]
    cors = [priors.find(label, (-1, 1)) for label in cor_labels]

    to_node, first = np.eye(len(effects)), 0
    chosen = {e for e, law in enumerate(sds) if law}
    chosen |= {e for pair, law in zip(pairs, cors, strict=True) if law for e in pair}
    for (_, term), (_, design) in zip(terms, designs, strict=True):
        span = range(first, first := first + len(design.columns))
        block = next(block for block in blocks if span[0] in block)
        # Centring a slope keeps the model only under a full covariance; scaling always does.
        if term.correlated and chosen.isdisjoint(block):
            to_node[np.ix_(span, span)] = design.triangle
        else:
            sizes = np.linalg.norm(design.triangle, axis=0)
            to_node[span, span] = [
                1 if sds[e] else size for e, size in zip(span, sizes, strict=True)
            ]

    partials = []
    for (i, _), label, law in zip(pairs, cor_labels, cors, strict=True):
        block = next(block for block in blocks if i in block)
        if len(block) > 2 and law and (law.name != "lkj" or priors.names(label)):
            raise InputError(
                f"'{label}' is one of the correlations of {len(block)} effects, which share a "
                f"prior. Give them all one such as {{'cor_{name}': 'lkj(2)'}}, or split the term."
            )
        partials.append(_partial(law or DEFAULT_CORRELATION, len(block) - 2 - block.index(i)))
    in_force = [(law or DEFAULT_SD, law is None) for law in sds]
    in_force += [(law or DEFAULT_CORRELATION, law is None) for law in cors]
    return Factor(
        name,
        columns,
        designs,
        effects,
        blocks,
        basis=np.linalg.inv(to_node),
        node_name=f"u_{stem}",
        sd=Node(f"sd_{stem}", "sd", tuple(law or DEFAULT_SD for law in sds)),
        cor=Node(f"cor_{stem}", "cor", tuple(partials)),
        labels=(*sd_labels, *cor_labels),
        priors=tuple(in_force),
    )


def _partial(law: PriorSpec, later: int) -> PriorSpec:
    """Return the prior of a partial correlation.

    Under LKJ the partial correlations of a C-vine are independent, each a two-effect LKJ.
    """
    return (
        PriorSpec("lkj", (law.arguments[0] + later / 2,), law.support) if law.name == "lkj" else law
    )


def _check_effects(
    name: str, designs: tuple[tuple[str, Design], ...], effects: tuple[str, ...]
) -> None:
    if not all(design.columns for _, design in designs):
        raise InputError(f"A term for '{name}' has no effect in it. Write (1 | {name}) or drop it.")
    if len(effects) > MOST_EFFECTS:
        raise InputError(
            f"Each level of '{name}' has {len(effects)} effects, and the limit is {MOST_EFFECTS}. "
            f"For a factor's levels, write (1 | {name}/factor) in place of (factor | {name})."
        )
    repeated = [effect for effect in effects if effects.count(effect) > 1]
    if repeated:
        raise InputError(
            f"'{name}' has the effect {repeated[0]} twice. A term has an intercept unless it "
            f"starts with 0, as in (1 | {name}) + (0 + time | {name})."
        )
