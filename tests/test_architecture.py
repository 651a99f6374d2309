"""The package's structure: imports go one way, and a name means one thing."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A package may import itself, and those on earlier lines.
LAYERS = [
    "parsers",
    "compiler",
    "graph",
    "backends",
    "core",
    "controls",
    "airframe",
    "propulsion",
    "dynamics",
    "ground events",
    "model",
    "simulation",
    "analysis montecarlo export loading",
    "scripts",
    "__init__",
    "peer",
    "optimize envs",
    "scenario",
    "study verify",
    "report",
    "cli",
    "__main__",
]
LEVEL = {package: level for level, line in enumerate(LAYERS) for package in line.split()}
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts[folder == "jaxsim" :]): path
    for folder in ("jaxsim", "parsers", "optimize")
    for path in (ROOT / folder).rglob("*.py")
}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in PATHS.items()}


def imported_names(tree):
    """Yield the dotted name of everything imported: within functions and TYPE_CHECKING too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def own_imports(tree):
    for top, *inner in (name.split(".") for name in imported_names(tree)):
        if top == "jaxsim":
            spellings = (inner, [*inner, "__init__"], inner[:-1], [*inner[:-1], "__init__"])
            yield next(name for name in map(".".join, spellings) if name in PATHS)


def package(module):
    return module.split(".")[0]


def test_imports_go_one_way():
    graph = {name: set(own_imports(tree)) for name, tree in TREES.items()}
    backwards = [
        (importer, imported)
        for importer, modules in graph.items()
        for imported in modules
        if package(imported) != package(importer)
        and LEVEL[package(imported)] >= LEVEL[package(importer)]
    ]
    assert backwards == []
    TopologicalSorter(graph).prepare()  # it raises on a cycle


def test_imports_for_annotations_count():
    source = "if TYPE_CHECKING:\n    from jaxsim.model.base import Model"
    assert list(own_imports(ast.parse(source))) == ["model.base"]


def test_only_the_loader_lies_at_the_top():
    assert {name for name in PATHS if "." not in name} == {"__init__", "__main__", "loading"}


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_no_two_modules_share_a_name_but_a_subjects_reader_or_command():
    homes = defaultdict(list)
    for module, path in PATHS.items():
        if path.stem != "__init__" and package(module) not in ("parsers", "cli"):
            homes[path.stem].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_one_file_uses_jaxs_unstable_modules():
    unstable = re.compile(r"jaxlib|jax\.(_src|core|extend|interpreters|experimental|lib)\b")
    users = set()
    for module, tree in TREES.items():
        attributes = (ast.unparse(n) for n in ast.walk(tree) if isinstance(n, ast.Attribute))
        if any(map(unstable.match, (*imported_names(tree), *attributes))):
            users.add(module)
    assert users == {"compiler.jax_internals"}
