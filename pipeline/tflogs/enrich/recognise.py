"""Tells a Terraform log, or a piece of one, from a file that is plainly something else."""

import re2

# No log has this much text above it.
MOST_UNRECOGNISED_BYTES = 64 << 20

_HEADER = r'(?:\d\d:\d\d:\d\d\S* \[[A-Z ]+\] |"@message":")'
_WORDS = (
    r"[Tt]erraform|OpenTofu|tofu[.:]|vertex .?[\"']|Transformer|graph (?:walk|transform)|dag/walk|eval tree|statemgr"
    r"|GRPCProvider|backend/local|tf_req_id|plugin (?:process )?exited|provider(?:\.stdio)?: |applying the planned"
)

# Each sign, with a piece of a log that only it recognises.
SIGNS = {
    rf"{_HEADER}[^\n]*(?:{_WORDS})": "2026/01/02 03:04:05 [TRACE] dag/walk: visiting",
    r"^ *(?:│|\|) (?:Error|Warning): ": "│ Error: no room",
    r"\A\s*Error: ": "Error: no room",
    r"^ *on \S+\.(?:tf|tofu)(?:\.json)? line \d|^ *with [a-z]\S*\.\S+,$": "  on main.tf line 1:",
    r"^ *Error:? [^\n]*(?:[Tt]erraform|[Pp]rovider|[Pp]lugin|state lock|applying plan|rpc error)": "$\nError: provider",
    r"goroutine \d+ [^\n]*\[[a-z][^\n]*\]:|\A\s*(?:panic|fatal error): ": "goroutine 1 [running]:",
    r"! (?:TERRAFORM|OPENTOFU) CRASH !|Stack trace from the terraform": "Stack trace from the terraform-provider-a",
    r"failed to respond to the\s+plugin": "and failed to respond to the plugin",
    r"^ *(?:Apply|Destroy) complete! Res|^ *Plan: \d+ to |^ *No changes\. [YI]": "Plan: 1 to add",
    r"^ *(?:Terraform|OpenTofu) (?:has been succ|will perform|used the selected)": "Terraform will perform",
    r"^ *Initializing (?:the backend|provider plugins)\.\.\.": "Initializing the backend...",
    r"^ *Success! The configuration is valid": "Success! The configuration is valid.",
    r"^ *[a-z]\S*\.\S+: (?:Creating|Modifying|Destroying|Reading|Refreshing state|Still \w+)\.\.\.": (
        "null_resource.a: Creating..."
    ),
    r"^ *(?:\^C)?Interrupt received\.": "Interrupt received.",
}

# Not Hyperscan: a log shows itself in its first lines, and compiling these would take a quarter of a second.
_ANY_SIGN = re2.compile(("(?m)" + "|".join(SIGNS)).encode())


def shows_terraform(lines: bytes) -> bool:
    return _ANY_SIGN.search(lines) is not None
