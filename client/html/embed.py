"""embed.py OUTPUT HTML CSS MODULE...: writes the fixed parts of the page as C strings.

A page cannot import its own modules, so they are joined into one script, each in a scope of its
own and after those that it imports. Only `import { ... } from` and `export const|function|class`
are understood; the linter refuses the other forms.
"""

import base64
import graphlib
import hashlib
import re
import sys
from pathlib import Path

IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
EXPORT = re.compile(r"^export ((?:const|function|class) (\w+))", re.MULTILINE)


def scoped(name: str, source: str) -> str:
    exports = ", ".join(match[2] for match in EXPORT.finditer(source))
    body = EXPORT.sub(r"\1", IMPORT.sub(r"const \1 = modules.\2;", source))
    return f"modules.{name} = (() => {{\n{body}return {{ {exports} }};\n}})();\n"


def join(sources: dict[str, str]) -> str:
    imports = {name: [match[2] for match in IMPORT.finditer(source)]
               for name, source in sorted(sources.items())}
    order = graphlib.TopologicalSorter(imports).static_order()
    return '\n"use strict";\nconst modules = {};\n' + "".join(
        scoped(name, sources[name]) for name in order)


def define(name: str, text: str) -> str:
    return f"const char {name}[] = {{ {','.join(map(str, text.encode('ascii')))},0 }};\n"


def main(output: Path, html: Path, css: Path, *modules: Path) -> None:
    script = join({module.stem: module.read_text() for module in modules})
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    head = html.read_text().replace("@SCRIPT_HASH@", digest)
    output.write_text(define("page_head", f"{head}<style>\n{css.read_text()}</style>\n")
                      + define("page_tail", f"<script>{script}</script>\n"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
