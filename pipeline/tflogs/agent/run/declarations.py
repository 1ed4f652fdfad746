"""Works out which of the root module's variables are declared sensitive, there or in a module that is given them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from tflogs.agent.run.hcl import objects_in, read_document

_PLAIN_VARIABLE = re.compile(r"\$\{var\.([\w-]+)\}")
# Each call of Terraform in a job brings the same files, and so does each use of one module.
_read_document = lru_cache(maxsize=1024)(read_document)


def sensitive_variables(modules: Mapping[str, list[str]], key: str = "") -> set[str]:
    """Returns the variables that a module declares sensitive or ephemeral, or passes to such a variable of a child.

    `modules` has the text of each module's files, by its key.
    """
    texts = modules.get(key, [])
    names = {name for name, declaration in blocks("variable", texts) if _is_sensitive(declaration)}
    for child, arguments in blocks("module", texts):
        passed = {
            name: found[1] for name, value in arguments.items() if (found := _PLAIN_VARIABLE.fullmatch(str(value)))
        }
        if child and passed:
            of_child = sensitive_variables(modules, f"{key}.{child}" if key else child)
            names |= {variable for name, variable in passed.items() if name in of_child}
    return names


def blocks(kind: str, texts: Iterable[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each block of a kind, such as `variable`, with its name. JSON may put a list at either level."""
    for text in texts:
        for by_name in objects_in(_read_document(text).get(kind)):
            for name, bodies in by_name.items():
                yield from ((name, body) for body in objects_in(bodies))


def variables_of_tests(texts: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """Yields each variable that test files set, for all their runs or for one, with its value."""
    for body in (*map(_read_document, texts), *(run for _name, run in blocks("run", texts))):
        for given in objects_in(body.get("variables")):
            yield from given.items()


def _is_sensitive(declaration: dict[str, Any]) -> bool:
    return any(declaration.get(flag) in (True, "true") for flag in ("sensitive", "ephemeral"))
