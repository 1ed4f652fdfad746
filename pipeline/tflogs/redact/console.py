"""Tells where text that is being left out must end: at the next record, or at a line of Terraform's own console."""

from tflogs.redact.syntax import BOX_MARGIN

JSON_RECORD_START = r'\{"@(?:level|caller)":'
RECORD_HEADER = (
    r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d\S{0,20} (?:\[(?:TRACE|DEBUG|INFO|WARN|ERR)|(?<=^.{20})(?=[A-Z]))"
    f"|{JSON_RECORD_START}"
)

# A single word after it is more likely a line of YAML.
GO_RUNTIME = r"runtime: (?=\S++ \S|\S*[=(])"
# The signals at which Go prints its goroutines. Any other such word is more likely a key, as `SIGNATURE` is.
GO_SIGNAL = "SIG(?:ABRT|BUS|EMT|FPE|HUP|ILL|QUIT|SEGV|STKFLT|SYS|TERM|TRAP)"

_ADDRESS = r"[\w-]+\.[\w-](?>[\w.-]|\[(?:\d+|\"[^\n]{0,500}?\")\])*+"
_TOOL = "(?:Terraform|OpenTofu)"
# `workspace`, `force-unlock` and `state` tell of these failures without `Error:`.
PLAIN_REFUSAL = (
    r"Workspace \"[^\"]+\" (?:doesn't exist\.|already exists|is your active workspace\.)$"
    r"|The workspace name \"[^\"]*\" is not allowed\.|The selected workspace is currently overridden "
    r"|Failed to (?:unlock|load|refresh|write|persist) (?:source |destination )?state: "
    r"|Error (?:loading|saving) (?:the )?state: |Error reading source state \"|Error selecting (?:new )?workspace: "
    r"|No state file was found!|No instance found for the given address!"
)

# By what they show. A test holds this to the lines that enrichment reads.
CONSOLE_LINES = {
    "an error": rf"╷|{BOX_MARGIN}(?:(?:Error|Warning): |Error (?:applying|running) plan:|Error refreshing state:"
    r"|Error [a-z][\w .:]{1,80}: \d+ error\(s\) occurred:)",
    "a crash": rf"\s*!{{10}}|\s*Stack trace from |panic: |fatal error: |{GO_RUNTIME}|goroutine \d+ |Exception 0x"
    rf"|{GO_SIGNAL}: ",
    "progress": rf"{_ADDRESS}(?: \([\w #-]+\))?: (?:[A-Z][a-z]+ing\b|[A-Z][a-z]+ (?:complete|errored|prepared)|Still )"
    rf"|{_ADDRESS} \(\w+-exec\):",
    "a result": r"(?:Apply|Destroy) complete!|Import successful!|Success! |Failure! |Plan: \d|No changes\. "
    r"|Changes to Outputs:|Outputs:$|Planning failed\. |Operation failed: |(?:Apply|Destroy) cancelled\.",
    "a refusal": PLAIN_REFUSAL,
    "a step": rf"{_TOOL} (?:v?\d+\.\d|has been |used the |will perform |exited with |command '\w+' failed )"
    r"|An execution plan has been"
    r"|Initializing [a-z ]+\.\.\.|(?:Acquiring|Releasing) state lock|Refreshing Terraform state"
    r"|Do you (?:really )?want to",
    "an interrupt": r"(?:\^C)*(?:Interrupt received|Two interrupts|Gracefully shutting down|Stopping operation\.\.\."
    r"|Please wait for \w+ to exit)",
    "the job's end": r"Process completed with exit code|ERROR: Job failed"
    r"|running [\"'][^\n]*[\"']: (?:signal|exit status)"
    r"|(?:signal: \w+|exit status \d+): running |\S+: line \d+: +\d+ Killed[ :]",
}
CONSOLE_LINE = "|".join(CONSOLE_LINES.values())
# It stands below an error's summary.
PLACE_IN_CONFIGURATION = rf"{BOX_MARGIN}(?:with [\w-]++[.\[]\S++(?<=,)$|on .{{1,300}} line \d+, in )"
END_OF_PARAGRAPH = rf"{BOX_MARGIN}(?:$|╵)|{CONSOLE_LINE}"  # of an error
