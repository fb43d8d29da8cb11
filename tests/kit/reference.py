"""Generates the reference parts of docs/plugins.md. Run it as `python -m tests.kit.reference`."""

import ast
import inspect
import re

from deltaic import plugin
from deltaic._decoding import signals
from deltaic._plugins import hookspecs
from deltaic.testing._conformance import CHECKS
from tests.support import ROOT

PAGE = ROOT / "docs" / "plugins.md"


def checks():
    rows = [f"| `{name}` | {check.__doc__} |" for name, check in CHECKS.items()]
    return "\n".join(["| Check | What must hold |", "|---|---|", *rows])


def hooks():
    sections = [hookspecs.__doc__.strip()]
    for node in ast.parse(inspect.getsource(hookspecs)).body:
        if isinstance(node, ast.FunctionDef):
            first = "firstresult" in ast.unparse(node.decorator_list[0])
            signature = f"{node.name}({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}"
            sections += [
                f"### `{node.name}`",
                f"```py\ndef {signature}\n```",
                ast.get_docstring(node),
                "The first result that is not None is used." if first else "Every result is used.",
            ]
    return "\n\n".join(sections)


def signal_list():
    sections = [signals.__doc__.strip()]
    for node in ast.parse(inspect.getsource(signals)).body:
        if isinstance(node, ast.ClassDef) and node.name in plugin.__all__:
            fields = []
            for item in node.body[1:]:
                if isinstance(item, ast.AnnAssign):
                    fields.append(f"- `{ast.unparse(item)}`")
                else:
                    fields[-1] += f". {item.value.value}"
            sections += [f"### `{node.name}`", ast.get_docstring(node), "\n".join(fields)]
    return "\n\n".join(filter(None, sections))


def generated(page):
    parts = {"checks": checks, "hooks": hooks, "signals": signal_list}
    return re.sub(
        r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{parts[found[2]]()}\n{found[3]}",
        page,
    )


if __name__ == "__main__":
    PAGE.write_text(generated(PAGE.read_text("utf-8")), "utf-8")
