"""What programs that use the Python package depend on: the names in `__all__` and their members.

It reads the source, so the package's dependencies need not be installed.
"""

import ast
from collections.abc import Iterator
from pathlib import Path

PUBLIC_PACKAGES = ("deltaq", "deltaq.targets")


def is_public(name: str) -> bool:
    return not name.startswith("_") or name.endswith("__")


def function_facts(name: str, function: ast.FunctionDef) -> Iterator[str]:
    if any(ast.unparse(decorator).endswith("property") for decorator in function.decorator_list):
        yield f"attribute {name}"
        return
    given = function.args
    positional = given.posonlyargs + given.args
    padding: list[ast.expr | None] = [None] * (len(positional) - len(given.defaults))
    defaults = [*padding, *given.defaults, *given.kw_defaults]
    required = []
    for place, (parameter, default) in enumerate(zip(positional + given.kwonlyargs, defaults)):
        if parameter.arg in ("self", "cls"):
            continue
        how = f"at {place}" if place < len(positional) else "by name"
        if default is None:
            required.append(parameter.arg)
            yield f"parameter {parameter.arg} of {name}, {how}"
        else:
            yield f"parameter {parameter.arg} of {name}, {how}, default {ast.unparse(default)}"
    for stars, rest in (("*", given.vararg), ("**", given.kwarg)):
        if rest:
            yield f"parameter {stars} of {name}"
    # One fact for all of them, so that a new required parameter breaks it.
    yield f"function {name} requires ({', '.join(required)})"


def assigned_names(definition: ast.ClassDef) -> set[str]:
    """The attributes that its methods set on `self`, and those that its body sets untyped."""
    on_self = {node.attr for node in ast.walk(definition)
               if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
               and ast.unparse(node.value) == "self"}
    return on_self | {ast.unparse(target) for node in definition.body
                      if isinstance(node, ast.Assign) for target in node.targets}


def class_facts(name: str, definition: ast.ClassDef) -> Iterator[str]:
    fields = [node for node in definition.body if isinstance(node, ast.AnnAssign)]
    yield f"class {name}"
    for base in definition.bases:
        yield f"class {name} is a {ast.unparse(base)}"
    for place, field in enumerate(fields):
        if is_public(ast.unparse(field.target)):
            default = f", default {ast.unparse(field.value)}" if field.value else ""
            yield f"field {name}.{ast.unparse(field.target)}, at {place}{default}"
    for attribute in sorted(filter(is_public, assigned_names(definition))):
        yield f"attribute {name}.{attribute}"
    for node in definition.body:
        if isinstance(node, ast.FunctionDef) and is_public(node.name) and not is_internal(node):
            yield from function_facts(f"{name}.{node.name}", node)


def is_internal(function: ast.FunctionDef) -> bool:
    """A constructor that takes a connection is the package's own, since users never hold one."""
    return function.name == "__init__" and any(
        parameter.arg == "connection" for parameter in function.args.args)


def package_facts(root: Path, package: str) -> Iterator[str]:
    body = ast.parse((root / package.replace(".", "/") / "__init__.py").read_text()).body
    modules = {alias.name: node.module or "" for node in body if isinstance(node, ast.ImportFrom)
               for alias in node.names}
    [exported] = [ast.literal_eval(node.value) for node in body
                  if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"]
    for name in exported:
        module = ast.parse((root / f"{modules[name].replace('.', '/')}.py").read_text())
        [definition] = [node for node in module.body
                        if isinstance(node, (ast.ClassDef, ast.FunctionDef)) and node.name == name]
        if isinstance(definition, ast.ClassDef):
            yield from class_facts(f"{package}.{name}", definition)
        else:
            yield from function_facts(f"{package}.{name}", definition)


def python_facts(root: Path) -> list[str]:
    return [fact for package in PUBLIC_PACKAGES for fact in package_facts(root, package)]
