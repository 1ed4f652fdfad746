"""Sets the parser up with Terraform's wording."""

from tflogs.enrich import console_rules, log_rules
from tflogs.enrich.run_starts import RunStarts
from tflogs.parse.grammar import Grammar, Trigger
from tflogs.parse.reader import LogReader, compile_grammar

GRAMMAR = Grammar(
    triggers=tuple(Trigger(rule.trigger, rule.emitter.value) for rule in log_rules.RULES),
    console_line=console_rules.SHOWS_CONSOLE,
    opens_console_block=console_rules.OPENS_BLOCK,
    indented_prefilters=console_rules.INDENTED_PREFILTERS,
    notices=log_rules.NOTICES,
    max_notices=log_rules.MAX_NOTICES,
)

_BYTES_OF_AN_OPENING = 16 << 10
_EARLIER_MESSAGE = "Terraform version: 1.0.0"
_EARLIER_RUN = f"2000-01-01T00:00:00.000Z [INFO]  {_EARLIER_MESSAGE}\n".encode()


def log_reader(first_line: int = 1, received_at: int = 0, first_run: int = 1, first_seq: int = 0) -> LogReader:
    """Returns a reader for one log, or for the rest of it from a later run on."""
    return LogReader(GRAMMAR, RunStarts(first_seq), received_at, first_line, first_run, first_seq)


def compile_triggers() -> None:
    """Compiles the rules' triggers now. The first log would do it."""
    compile_grammar(GRAMMAR)


def opens_run(text: bytes) -> bool:
    """Tells whether the first line of a text would open a run if it followed the end of another."""
    lines = text[:_BYTES_OF_AN_OPENING].splitlines(keepends=True)[: log_rules.MAX_NOTICES + 1]
    block = log_reader().feed(b"".join([_EARLIER_RUN, *lines]), last=True)[0]
    is_followed_at_once = [(run.number, run.start) for run in block.runs[:2]] == [(1, 0), (2, 1)]
    return is_followed_at_once and block.records.message(0) == _EARLIER_MESSAGE and block.line(1) == 2
