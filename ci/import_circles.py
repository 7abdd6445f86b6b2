"""Fails if Rust source files import each other in a circle.

usage: import_circles.py SRC_FOLDER...

An import counts towards the file that defines the item, through any re-exports. Unit tests and
comments are left out.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ItemPath = tuple[str, ...]

USE = re.compile(r"^ *(pub(?:\([^)]*\))? )?use ([\w:{},*\s]*);", re.MULTILINE)
IGNORED = re.compile(r"^ *//[^\n]*|^#\[cfg\(test\)\]\nmod \w+ \{.*", re.MULTILINE | re.DOTALL)
WRITTEN_PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


def use_paths(tree: str) -> Iterator[tuple[str, ItemPath]]:
    """Each name that a `use` tree brings in, with its path."""
    prefixes: list[ItemPath] = [()]
    for text, mark in re.findall(r"([^{},]*)([{},])", tree + ","):
        written, _, alias = text.strip().partition(" as ")
        path = prefixes[-1] + tuple(
            word for word in written.split("::") if word not in ("", "self")
        )
        if mark == "{":
            prefixes.append(path)
            continue
        if written:
            yield alias or path[-1], path
        if mark == "}":
            prefixes.pop()


class Crate:
    def __init__(self, folder: Path) -> None:
        self.files: dict[ItemPath, Path] = {}
        for file in folder.rglob("*.rs"):
            parts = file.relative_to(folder).with_suffix("").parts
            self.files[parts[:-1] if parts[-1] in ("lib", "mod") else parts] = file
        texts = {module: file.read_text(encoding="utf-8") for module, file in self.files.items()}
        self.code = {module: IGNORED.sub("", text) for module, text in texts.items()}
        self.names = {
            module: dict(pair for _, tree in USE.findall(code) for pair in use_paths(tree))
            for module, code in self.code.items()
        }

    def resolve(self, module: ItemPath, path: ItemPath) -> ItemPath:
        """The module that defines what `path` names inside `module`."""
        for place, word in enumerate(path):
            if word == "crate":
                module = ()
            elif word == "super":
                module = module[:-1]
            elif (*module, word) in self.files and not self.is_function(module, path[place:]):
                module = (*module, word)
            elif self.names[module].get(word, (word,))[0] != word or self.is_function(
                module, (word,)
            ):
                return self.resolve(module, self.names[module][word] + path[place + 1 :])
            else:
                break
        return module

    def is_function(self, module: ItemPath, rest: ItemPath) -> bool:
        """Whether the last word of a path is a re-exported item that is named like its file."""
        return len(rest) == 1 and self.names[module].get(rest[0]) == rest * 2

    def imports(self, module: ItemPath) -> set[Path]:
        code = self.code[module]
        private = (tree for public, tree in USE.findall(code) if not public)
        paths = [path for tree in private for _, path in use_paths(tree)]
        body = USE.sub("", code)
        paths += [tuple(text.split("::")) for text in WRITTEN_PATH.findall(body)]
        paths += [
            (name,)
            for name in self.names[module]
            if name != "*" and re.search(rf"\b{name}\b", body)
        ]
        return {self.files[self.resolve(module, path)] for path in paths} - {self.files[module]}


def circles(graph: dict[Path, set[Path]]) -> Iterator[list[Path]]:
    """The pairs first, since most longer circles go through one."""
    for file, imported in sorted(graph.items()):
        for other in sorted(other for other in imported if file in graph[other]):
            yield [file, other, file]
            graph[file].remove(other)
            graph[other].remove(file)
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield circle
            graph[circle[0]].remove(circle[1])


def main() -> int:
    found = 0
    for folder in sys.argv[1:]:
        crate = Crate(Path(folder))
        for circle in circles(
            {file: crate.imports(module) for module, file in crate.files.items()}
        ):
            print(" -> ".join(str(file.relative_to(folder)) for file in circle))
            found += 1
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
