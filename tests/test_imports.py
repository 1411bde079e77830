import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("data_pipelines", {"ecx", "jax", "flax", "torch", "benchmarks"}),
        ("ecx", {"torch", "transformers", "benchmarks"}),
    ],
)
def test_imports_point_one_way(package, forbidden):
    nodes = [
        node for path in (ROOT / package).rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))
    ]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert "numpy" in names
    assert not {name.partition(".")[0] for name in names} & forbidden
