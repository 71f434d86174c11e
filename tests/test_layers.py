"""Imports point one way. Those inside functions and under `TYPE_CHECKING` count like any other."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = "tfp_augbeta"
ROOT = Path(__file__).parents[1] / PACKAGE

# A part may import those on earlier lines, and none of the others on its own line.
LAYERS = [
    "errors",
    "backend data families",
    "distributions",
    "effect_laws",
    "spec",
    "joint posterior",
    "storage",
    "inference",
    "analysis",
    "output",
    "fit",
    "model",
    "loading workflows",
    "__init__",
    "cli",
    "__main__",
]
INFERENCE_LAYERS = [
    "__init__ population progress settings tuning",
    "problem",
    "reparam",
    "marginal",
    "mcmc ml vi",
    "float_precision gradient_check",
    "run",
]


def imports_of(path: Path) -> set[str]:
    """Give each imported name in full, such as `numpy.linalg.norm`."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import, which these tests cannot follow."
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names - {f"{PACKAGE}.__version__"}  # It is set before any other module is loaded.


IMPORTS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): imports_of(path)
    for path in ROOT.rglob("*.py")
}


def home(name: str) -> str:
    """Find the module of the package that defines a name, or that is the name."""
    parts = name.split(".")[1:]
    for end in range(len(parts), -1, -1):
        for module in ".".join(parts[:end]), ".".join([*parts[:end], "__init__"]):
            if module in IMPORTS:
                return module
    raise LookupError(name)


GRAPH = {
    module: {home(name) for name in names if name.split(".")[0] == PACKAGE}
    for module, names in IMPORTS.items()
}


def out_of_order(layers: list[str], folder: str = "") -> set[tuple[str, str]]:
    """List the imports between the parts of a folder that do not lead to an earlier layer."""
    rank = {part: place for place, layer in enumerate(layers) for part in layer.split()}
    part = {m: m.removeprefix(folder).split(".")[0] for m in GRAPH if m.startswith(folder)}
    assert set(part.values()) <= set(rank), "Give each new module or folder a place in the layers."
    return {
        (module, target)
        for module in part
        for target in GRAPH[module] & part.keys()
        if part[target] != part[module] and rank[part[target]] >= rank[part[module]]
    }


def test_no_modules_import_each_other_in_a_cycle():
    assert set(TopologicalSorter(GRAPH).static_order()) == set(GRAPH)  # A cycle raises an error.


def test_the_top_level_imports_one_way():
    assert not out_of_order(LAYERS)


def test_the_three_methods_share_lower_layers_and_do_not_import_each_other():
    assert not out_of_order(INFERENCE_LAYERS, "inference.")


def test_effect_laws_need_only_the_backend_and_the_distributions():
    used = {t.split(".")[0] for m in GRAPH if m.startswith("effect_laws.") for t in GRAPH[m]}
    assert used <= {"effect_laws", "errors", "backend", "distributions"}


@pytest.mark.parametrize("library", ["tensorflow", "tensorflow_probability"])
def test_only_the_backend_imports_tensorflow(library):
    users = [m for m, names in IMPORTS.items() if library in {n.split(".")[0] for n in names}]
    assert {module.split(".")[0] for module in users} == {"backend"}


def test_imports_that_run_late_or_never_are_seen():
    assert "output.report" in GRAPH["fit"]  # This one is inside a method.
    assert "joint.view" in GRAPH["analysis.simulation"]  # This one is under TYPE_CHECKING.
    assert ("model", "fit") in out_of_order(LAYERS[::-1])
