"""Reads the literal values of a Terraform file, in HCL or JSON, as plain Python values. Nothing is evaluated."""

import json
import re
from contextlib import suppress
from functools import cache
from typing import Any

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser

_MAX_DEPTH = 100
_BEFORE_EXPONENT = re.compile(rb"(?<![\w.])\d++(?=[eE][-+]?\d)")
_VARIABLE = re.compile(r'(var\.[\w-]+)|"\$\{(var\.[\w-]+)\}"')


def read_document(text: str) -> dict[str, Any]:
    """Returns a file's attributes and blocks, nested as Terraform's JSON syntax nests them.

    The blocks of one type are a list. A value that is just a variable is spelled as in that syntax too: `${var.NAME}`.
    """
    try:
        document = json.loads(text, object_pairs_hook=_with_repeats_as_lists)
    except (ValueError, RecursionError):
        document = {}
        for body in _parse(text).named_children:
            document |= _body(body, 0)
    return document if isinstance(document, dict) else {}


def read_value(text: str) -> Any:
    """Returns the list or object that a variable's text spells, or else the text."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    # A file of settings begins with a bracket too.
    root = _parse(f"value = {text}\n")
    members = [] if root.has_error else _parts(_parts(root)[0])
    if len(members) != 1:
        return text
    return _value(_parts(members[0])[-1], 1) or text


def objects_in(value: Any) -> list[dict[str, Any]]:
    """Returns the blocks at one level of a document, where JSON may have one object or a list of them."""
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]


def _with_repeats_as_lists(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Terraform lets a JSON object repeat a key, for several blocks of one type."""
    values: dict[str, list[Any]] = {}
    for key, value in pairs:
        values.setdefault(key, []).append(value)
    return {key: own[0] if len(own) == 1 else own for key, own in values.items()}


def _parse(text: str) -> Node:
    """Parses HCL. The grammar misreads `1e3` and all that follows it, so such a number becomes `1.0e3`."""
    source = text.encode(errors="replace")
    root = _parser().parse(source).root_node

    def with_point(number: re.Match[bytes]) -> bytes:
        node = root.descendant_for_byte_range(*number.span())
        return number[0] + b".0" if node and node.type == "numeric_lit" else number[0]

    return _parser().parse(_BEFORE_EXPONENT.sub(with_point, source)).root_node if root.has_error else root


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_hcl.language()))


def _body(body: Node, depth: int) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for member in body.named_children:
        parts = _parts(member)
        if member.type == "attribute":
            members[_text(parts[0])] = _value(parts[-1], depth + 1)
        elif member.type == "block" and depth < _MAX_DEPTH:
            kind, *labels = (_text(part).strip('"') for part in parts if part.type in ("identifier", "string_lit"))
            block = next((_body(part, depth + 1) for part in parts if part.type == "body"), {})
            for label in reversed(labels):
                block = {label: block}
            if isinstance(blocks := members.setdefault(kind, []), list):
                blocks.append(block)
    return members


def _value(node: Node, depth: int) -> Any:
    parts = _parts(node)
    if depth > _MAX_DEPTH:
        return None
    if node.type == "expression" and (variable := _VARIABLE.fullmatch(_text(node))):
        return f"${{{variable[1] or variable[2]}}}"
    if node.type == "string_lit":
        return _unescape(_text(node)[1:-1])
    if node.type == "heredoc_template":
        return "\n".join(_text(node).splitlines()[1:-1])
    if node.type == "object":
        elements = [_parts(part) for part in parts if part.type == "object_elem"]
        return {_text(element[0]).strip('"'): _value(element[-1], depth + 1) for element in elements}
    if node.type == "bool_lit":
        return _text(node) == "true"
    if node.type == "numeric_lit":
        return _text(node)
    if node.type == "tuple":
        return [_value(part, depth + 1) for part in parts if part.type == "expression"]
    return _value(parts[0], depth + 1) if len(parts) == 1 else None


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _unescape(text: str) -> str:
    """HCL has the escapes of JSON, and doubles the signs that would start a template."""
    text = text.replace("$${", "${").replace("%%{", "%{")
    try:
        return str(json.loads(f'"{text}"', strict=False))
    except ValueError:
        return text
