"""Write `docs/api/` from the docstrings. Run it with `make docs`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

import jaxsim

ROOT = Path(__file__).parent.parent
NOTICE = "<!-- Written from the docstrings by `make docs`. Edit those instead. -->"


def pages() -> dict[str, str]:
    """The text of each page, by its file's name."""
    package = griffe.load("jaxsim", search_paths=[ROOT], docstring_parser="google")
    index, texts = [NOTICE, "", "# API reference", "", "| Module | |", "|---|---|"], {}
    for name in jaxsim.__all__:
        module = package[name]
        index.append(f"| [`{name}`]({name}.md) | {module.docstring.value.splitlines()[0]} |")
        parts = [NOTICE, f"# `jaxsim.{name}`", *_described(module)]
        for member in sorted(getattr(jaxsim, name).__all__, key=str.lower):
            parts += _entry(module[member], member, "##")
        texts[f"{name}.md"] = "\n\n".join(parts) + "\n"
    return texts | {"README.md": "\n".join(index) + "\n"}


def _entry(item: Any, name: str, level: str) -> Iterator[str]:
    yield f"{level} `{name}`"
    if not item.is_attribute and (signature := _signature(item, name)):
        yield f"```text\n{signature}\n```"
    yield from _described(item)
    for key, member in item.members.items() if item.is_class else ():
        if not key.startswith("_") and (member.is_function or "property" in member.labels):
            yield from _entry(member, f"{name}.{key}", "###")


def _signature(item: Any, name: str) -> str:
    words: list[str] = []
    for each in item.parameters:
        if each.name in ("self", "cls") or each.name.startswith("_"):
            continue
        kind = each.kind.name
        if kind == "keyword_only" and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {"var_positional": "*", "var_keyword": "**"}.get(kind, "")
        default = "" if stars or each.default is None else f" = {_value(item, each.default)}"
        words.append(f"{stars}{each.name}: {each.annotation}{default}")
    result = f" -> {item.returns}" if item.is_function else ""
    line = f"{name}({', '.join(words)}){result}"
    tall = "".join([f"{name}(\n", *(f"    {word},\n" for word in words), f"){result}"])
    return "" if item.is_class and not words else line if len(line) <= 100 else tall


def _value(item: Any, default: Any) -> str:
    """A default that is a private constant is spelled out."""
    name = str(default)
    return str(item.module[name].value) if name.startswith("_") else name


def _described(item: Any) -> Iterator[str]:
    for section in item.docstring.parse(warnings=False) if item.docstring else ():
        kind, value = section.kind.name, section.value
        if kind == "text":
            yield value
        elif kind == "admonition":
            code = value.description.startswith(">>>")
            yield f"```pycon\n{value.description}\n```" if code else value.description
        else:
            yield f"**{kind.capitalize()}**"
            yield "\n".join(map(_bullet, value))


def _bullet(element: Any) -> str:
    name = getattr(element, "name", None) or element.annotation
    return f"- `{name}`: " + re.sub(r"\s+", " ", element.description)


if __name__ == "__main__":
    (folder := ROOT / "docs" / "api").mkdir(exist_ok=True)
    for file, text in pages().items():
        (folder / file).write_text(text, "utf-8")
