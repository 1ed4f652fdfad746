"""Translates the part of the Dashboards Query Language that the panels and the manual use, as Dashboards does."""

import re

from tflogs.search.client import Json

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[<>]=?|[():]|[^\s():<>"\\{}]+|\S')
_RANGES = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
_NO_VALUES = ("and", "or", "not", "(", ")", ":", '"', "\\", "{", "}", "", *_RANGES)


class Query:
    """A parsed query: `dsl` is its translation, and `fields` are those that it names.

    The parser is a recursive descent over a stack of tokens. It raises ValueError for syntax that it does not know.
    """

    def __init__(self, text: str) -> None:
        self.fields: set[str] = set()
        self._text, self._tokens = text, ["", *reversed(_TOKEN.findall(text))]
        self.dsl = self._any() if text.strip() else {"match_all": {}}
        self._expect("")

    def _takes(self, token: str) -> bool:
        """Consumes the next token if it is this one, and tells whether it was."""
        if is_next := bool(self._tokens) and self._tokens[-1].lower() == token:
            self._tokens.pop()
        return is_next

    def _expect(self, token: str) -> None:
        if not self._takes(token):
            raise ValueError(f"cannot translate the query {self._text!r}")

    def _any(self) -> Json:
        """Parses clauses joined by `or`."""
        parts = [self._all()]
        while self._takes("or"):
            parts.append(self._all())
        return {"bool": {"should": parts, "minimum_should_match": 1}} if parts[1:] else parts[0]

    def _all(self) -> Json:
        """Parses clauses joined by `and`."""
        parts = [self._one()]
        while self._takes("and"):
            parts.append(self._one())
        return {"bool": {"filter": parts}} if parts[1:] else parts[0]

    def _one(self) -> Json:
        """Parses a negation, a group in brackets, a condition on a field, or free text."""
        if self._takes("not"):
            return {"bool": {"must_not": self._one()}}
        if self._takes("("):
            inner = self._any()
            self._expect(")")
            return inner
        first, is_phrase = self._value()
        if sign := next((sign for sign in (":", *_RANGES) if self._takes(sign)), None):
            self.fields.add(first)
            return self._match(first) if sign == ":" else {"range": {first: {_RANGES[sign]: self._value()[0]}}}
        return {"multi_match": {"type": "phrase" if is_phrase else "best_fields", "query": first, "lenient": True}}

    def _match(self, field: str) -> Json:
        if self._takes("*"):
            return {"exists": {"field": field}}
        value, is_phrase = self._value()
        return {"match_phrase" if is_phrase else "match": {field: value}}

    def _value(self) -> tuple[str, bool]:
        """Parses a value, and also tells whether it was quoted."""
        token = self._tokens.pop()
        is_phrase = token.startswith('"')
        if token.lower() in _NO_VALUES or ("*" in token and not is_phrase):
            raise ValueError(f"cannot translate the query {self._text!r}")
        return re.sub(r"\\(.)", r"\1", token[1:-1]) if is_phrase else token, is_phrase
