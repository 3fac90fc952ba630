"""The page on Python, from the package's docstrings. It is parsed, and so needs no NumPy."""

import ast
import re
from collections.abc import Iterator

from page_text import ROOT, document, plain

PACKAGE = ROOT / "bindings/python/sonopipe"
SECTIONS = {
    "One call": "beamform BeamformKeys clear_cache version",
    "Recordings": "read Recording",
    "Pipelines": "Pipeline Frame load_plugin",
    "Measure, focus and verify": "measure focus verify",
    "Taps": "subscribe Subscription Message",
    "The operator": "Operator",
    "Errors and warnings": (
        "Error InputError FileError OutOfMemoryError DeviceError QueueFullError TimedOutError "
        "StageError PipelineWarning"
    ),
}

Definition = ast.FunctionDef | ast.ClassDef


def definitions(scope: ast.Module | ast.ClassDef) -> dict[str, Definition]:
    """Of a function's overloads, this keeps the last, which has the docstring."""
    return {node.name: node for node in scope.body if isinstance(node, Definition)}


def exported(package: ast.Module) -> dict[str, Definition]:
    return {
        alias.name: definitions(ast.parse((PACKAGE / f"{node.module}.py").read_text()))[alias.name]
        for node in package.body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }


def parameters(function: ast.FunctionDef) -> str:
    """Without their annotations, which `help` shows."""
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return re.sub(r"^self(, )?", "", ast.unparse(function.args)).replace("'", '"')


def argument_list(section: re.Match[str]) -> str:
    items = re.sub(r"^    (\w+):", r"- `\1`:", section[1], flags=re.M)
    return re.sub(r"^ +", "  ", items, flags=re.M)


def description(node: Definition) -> str:
    text = ast.get_docstring(node)
    if not text:
        raise SystemExit(f"{node.name} is public, and has no docstring")
    return plain(re.sub(r"^Args:\n((?: .*\n?)+)", argument_list, text, flags=re.M))


def is_property(node: Definition) -> bool:
    return any(ast.unparse(mark).endswith("property") for mark in node.decorator_list)


def attributes(owner: ast.ClassDef) -> Iterator[str]:
    for node, after in zip(owner.body, owner.body[1:], strict=False):
        if isinstance(node, ast.AnnAssign) and isinstance(after, ast.Expr):
            yield f"- `{ast.unparse(node.target)}`: {plain(ast.literal_eval(after.value))}"
    for name, member in definitions(owner).items():
        if is_property(member) and not name.startswith("_"):
            yield f"- `{name}`: {description(member)}"


def entry(node: Definition) -> Iterator[str]:
    yield f"### {node.name}"
    if isinstance(node, ast.FunctionDef):
        yield from (f"`sonopipe.{node.name}({parameters(node)})`", description(node))
        return
    members = definitions(node)
    if isinstance(constructor := members.get("__init__"), ast.FunctionDef):
        yield f"`sonopipe.{node.name}({parameters(constructor)})`"
    elif node.bases:
        yield f"`class sonopipe.{node.name}({', '.join(map(ast.unparse, node.bases))})`"
    yield from (description(node), "\n".join(attributes(node)))
    for name, member in members.items():
        is_public = name == "__call__" or not name.startswith("_")
        if is_public and isinstance(member, ast.FunctionDef) and not is_property(member):
            yield f"#### {node.name}.{name}".replace("__", r"\_\_")
            yield from (f"`{name}({parameters(member)})`", description(member))


def page() -> str:
    package = ast.parse((PACKAGE / "__init__.py").read_text())
    introduction, heading, topics = (ast.get_docstring(package) or "").partition("\n## ")
    public = exported(package)
    parts = [plain(introduction)]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names.split():
            parts += entry(public.pop(name))
    if public:
        raise SystemExit(f"add {', '.join(public)} to SECTIONS in {__file__}")
    return document("Python", "the package's docstrings", [*parts, plain(heading + topics)])
