"""What a redactor knows from the lines so far. It holds no text of the log, so it may be saved."""

import msgspec

from tflogs.redact.blocks import GAP_BLOCKS, REST_OF_A_KEY, OpenBlock
from tflogs.redact.dumps import DumpReader
from tflogs.redact.plans import PLAN_BLOCKS, VALUES_OF_A_PLAN
from tflogs.redact.providers.state import MAX_LINES_IN_DOUBT, ProviderState
from tflogs.redact.scalars import ScalarReader
from tflogs.redact.scripts import ScriptReader


class State(msgspec.Struct):
    providers: ProviderState = msgspec.field(default_factory=ProviderState)
    blocks: dict[str, OpenBlock] = {}
    scalars: ScalarReader = msgspec.field(default_factory=ScalarReader)
    dumps: DumpReader = msgspec.field(default_factory=DumpReader)
    scripts: ScriptReader = msgspec.field(default_factory=ScriptReader)


class LogState(msgspec.Struct):
    plain: State = msgspec.field(default_factory=State)
    others: dict[str, State] = {}  # of the units and streams that a saved log tells apart
    begins_inside_a_line: bool = False

    @classmethod
    def at_the_start(cls) -> "LogState":
        """Returns the state for a file, which may have lost its head."""
        return cls(State(ProviderState(lines_in_doubt=MAX_LINES_IN_DOUBT)))

    @classmethod
    def without_console(cls) -> "LogState":
        """Returns the state for a whole log that only Terraform's logger has written."""
        return cls(State(ProviderState(has_console=False)))

    @classmethod
    def after_a_gap(cls, *, in_record: bool) -> "LogState":
        """Returns the state for text whose beginning is unknown: it may lie in a key, a plan or a provider's record."""
        blocks = {
            REST_OF_A_KEY: OpenBlock(GAP_BLOCKS[REST_OF_A_KEY].max_lines),
            VALUES_OF_A_PLAN: OpenBlock(PLAN_BLOCKS[VALUES_OF_A_PLAN].max_lines),
        }
        return cls(State(ProviderState(in_record, 0 if in_record else MAX_LINES_IN_DOUBT), blocks))

    def inside_a_line(self) -> "LogState":
        """Returns the state for the rest of a line whose beginning is lost, and which may have opened anything."""
        gap = self.after_a_gap(in_record=True).plain
        plain = msgspec.structs.replace(self.plain, providers=gap.providers, blocks=gap.blocks | self.plain.blocks)
        return LogState(plain, self.others, begins_inside_a_line=True)

    def encode(self) -> str:
        """Returns JSON, or nothing if no key, body or record is open."""
        others = {key: state for key, state in self.others.items() if state != State()}
        state = msgspec.structs.replace(self, others=others)
        return msgspec.json.encode(state).decode() if state != LogState() else ""

    @classmethod
    def decode(cls, text: str) -> "LogState":
        try:
            return msgspec.json.decode(text or "{}", type=cls)
        except msgspec.DecodeError:  # another release has saved it
            return cls.after_a_gap(in_record=False)
