"""Imports go one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A part may import those of its own line, and of the lines above it.
LAYERS = [
    "parsers compiler devices status",
    "memory",
    "graph engines",
    "frame earth",
    "controls state cost tabular",
    "airframe propulsion",
    "dynamics tunables planning",
    "model stepping",
    "aircraft running",
    "flight replay export",
    "loading case",
    "loops",
    "linear",
    "stability",
    "__init__",
    "optimize envs",
    "scenario",
    "verify",
    "report",
    "cli",
    "__main__",
]
LEVEL = {part: level for level, line in enumerate(LAYERS) for part in line.split()}


def modules():
    for folder in ("jaxsim", "parsers", "optimize"):
        for path in (ROOT / folder).rglob("*.py"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            yield ".".join(parts[folder == "jaxsim" :]), path


def imports(path, known):
    """Those that run: not the ones for annotations alone."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    tree.body = [
        n for n in tree.body if "TYPE_CHECKING" not in ast.unparse(getattr(n, "test", ast.Pass()))
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "jaxsim":
            for alias in node.names:
                inner = node.module.split(".")[1:]
                spellings = ([*inner, alias.name], inner, [*inner, "__init__"])
                yield next(name for name in map(".".join, spellings) if name in known)


def test_imports_go_one_way():
    paths = dict(modules())
    graph = {name: set(imports(path, paths)) for name, path in paths.items()}
    level = {name: LEVEL[name.split(".")[0]] for name in graph}
    assert [(a, b) for a, others in graph.items() for b in others if level[b] > level[a]] == []
    assert all(b.startswith("parsers") for a in graph if a.startswith("parsers") for b in graph[a])
    TopologicalSorter(graph).prepare()  # it raises on a cycle
