"""Finds the secrets among a command's inputs. They are masked wherever they appear in its log."""

import re
from base64 import b64decode
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import msgspec

from tflogs.agent.run.declarations import blocks, sensitive_variables, variables_of_tests
from tflogs.agent.run.environment import SecretInputs
from tflogs.agent.run.hcl import read_document, read_value
from tflogs.enrich.error_classes import ERROR_CLASSES, WEAK_EVIDENCE
from tflogs.redact.syntax import SECRET_KEY

_SECRET_NAME = re.compile(rf"{SECRET_KEY}|(?:^|[_-])(?:pass|pw|psw|pat|sas|jwt|creds)$|_key$")
# Such a name tells where a secret is, or what it is for.
_ABOUT_A_SECRET = re.compile(
    r"(?i)(?<!webhook)_(?:file|path|dir|url|uri|name|arn|type|sock|helper|enabled|expiration|version|usr)$"
    r"|_(?:env|environment|region|role|method|mount)$"
    r"|(?:project|partition|cache|sort|hash|range|public|step|group)_key$"
)
# In a secret JSON document, such as a cloud's key file, these fields say whose secret it is. Errors name them.
_DESCRIPTIVE_FIELD = re.compile(
    r"(?i)(?:type|id|uri|url|email|name|user|host|port|region|domain|engine|endpoint|identifier|version)$"
)
_URL_PASSWORD = re.compile(r"://[^/\s:]*:([^/\s]+)@|^[\w.@-]*:(?!//)(\S+)@(?:tcp|unix)\(")
# A password that should have been escaped. Go ends it at a `/`, `?` or `#`, and quotes that part in its error.
_UNESCAPED_PASSWORD = re.compile(r"[\w+.:-]+://[^/\s:]*:(?!\d{1,5}/)(.*)@[\w\[]")
_NAME_AND_PASSWORD = re.compile(r"(?:[\w.@-]+:(?!//)|(?i:bearer|basic|token) )(\S+)")
# As in a connection string, an INI file, YAML or HCL.
_SETTING = re.compile(r"""(?<![\w.-])([\w.-]++)( ?+= ?+|: )(?=(?:"([^"\n]*)"|'([^'\n]*)'|([^;&\s]{1,4096})))""")
# What people write about a change quotes the code, as in `kms_key = aws_kms_key.main`.
_PROSE = re.compile(r"_(?:MESSAGE|DESCRIPTION|TITLE|BODY)$")
# A shorter value would be found by chance.
_MIN_LENGTH = 6
_MAX_DEPTH = 100
# Masking a word that the diagnosis reads would change the diagnosis, and such a password is no secret.
_OWN_WORDS = {
    *"terraform opentofu hashicorp registry provider providers plugin plugins process started starting exited".split(),
    *"version command goroutine running runtime vertex destroy validate refresh default signal killed status".split(),
    *(
        word
        for error_class in (*ERROR_CLASSES.values(), *WEAK_EVIDENCE.values())
        for word in re.findall(r"(?<!\\)[a-z]+", " ".join([error_class.pattern, *error_class.examples]).lower())
    ),
}


def known_values(inputs: SecretInputs) -> set[str]:
    """Returns the secret values and their secret parts."""
    modules = inputs["modules"] | {"": [*inputs["modules"][""], *inputs["tests"]]}
    # A module that a test's run names takes the root's place.
    roots = ["", *(key for key in modules if inputs["tests"] and key.startswith("test."))]
    sensitive = {name for key in roots for name in sensitive_variables(modules, key)}
    declared = blocks("variable", (text for key in roots for text in modules[key]))
    variables = [(name, declaration.get("default")) for name, declaration in declared]
    variables += variables_of_tests(inputs["tests"])
    variables += [pair for text in inputs["variable_files"] for pair in read_document(text).items()]
    variables += [assignment.partition("=")[::2] for assignment in inputs["assignments"]]
    variables += [(name, _unpacked(packed)) for name, packed in inputs["plan_variables"].items()]
    values = set()
    for name, value in inputs["environment"].items():
        if name.startswith("TF_VAR_"):
            variables.append((name.removeprefix("TF_VAR_"), value))
        elif _names_a_secret(name) or not _PROSE.search(name):
            values |= set(_secrets(value, _names_a_secret(name)))
    for name, given in variables:
        values |= set(_secrets(given, name in sensitive or _names_a_secret(name), is_declared=name in sensitive))
    return {
        value.encode(errors="replace").decode()
        for value in map(str.strip, values)
        if len(value) >= _MIN_LENGTH and value.lower() not in _OWN_WORDS
    }


def _unpacked(packed: str) -> Any:
    """Returns a value of a saved plan. Its type stands beside it as bytes, which are no secret."""
    try:
        return msgspec.msgpack.decode(bytes.fromhex(packed))
    except (msgspec.DecodeError, RecursionError):
        return None


def _names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def _secrets(value: Any, is_secret: bool, *, is_declared: bool = False, depth: int = 0) -> Iterator[str]:
    """Yields the secrets in a value of any type. All of a variable that `is_declared` sensitive is secret."""
    members: list[tuple[Any, bool]] = []
    if isinstance(value, dict):
        for key, member in value.items():
            inherits = is_secret and (is_declared or not _DESCRIPTIVE_FIELD.search(key))
            members.append((member, inherits or _names_a_secret(key)))
    elif isinstance(value, list):
        members = [(member, is_secret) for member in value]
    elif isinstance(value, str) and not isinstance(structure := read_value(value), str):
        members = [(structure, is_secret)]
        if is_secret and "\n" not in value.strip():
            yield value
    elif isinstance(value, str | int | float):
        yield from _secrets_of_text(str(value), is_secret)
        if is_secret and (decoded := _from_base64(str(value))):
            members = [(decoded, True)]
    for member, is_secret_member in members if depth < _MAX_DEPTH else ():
        yield from _secrets(member, is_secret_member, is_declared=is_declared, depth=depth + 1)


def _secrets_of_text(text: str, is_secret: bool) -> Iterator[str]:
    for password in map("".join, _URL_PASSWORD.findall(text)):
        yield from (password, unquote(password))
    if unescaped := _UNESCAPED_PASSWORD.match(text):
        yield from (unescaped[1], re.split("[/?#]", unescaped[1])[0])
    for key, separator, *spellings in _SETTING.findall(text):
        value = "".join(spellings)
        is_password = _names_a_secret(key) or (key.lower() == "pwd" and not value.startswith("/"))  # or a folder
        if is_password and (is_secret or "=" in separator):  # prose has colons too
            yield value
    if is_secret:
        yield text
        if pair := _NAME_AND_PASSWORD.fullmatch(text):
            yield pair[1]


def _from_base64(text: str) -> str:
    """Returns what the text encodes, if that is text too."""
    try:
        decoded = b64decode(text, validate=True).decode()
    except ValueError:
        return ""
    return decoded if "".join(decoded.split()).isprintable() else ""
