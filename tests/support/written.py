"""Pieces from which tests write small logs in Terraform's format."""


def record(message, level="DEBUG", at="00:00.000"):
    return f"2026-03-02T10:{at}Z [{level}] {message}\n"


def path_of(name="acme", version="1.2.3", namespace="corp"):
    folder = f".terraform/providers/registry.terraform.io/{namespace}/{name}/{version}/linux_amd64"
    return f"{folder}/terraform-provider-{name}_v{version}_x5"


def begin(command="apply", version="1.9.8", at="00:00.000"):
    return record(f"Terraform version: {version}", "INFO", at) + record(
        f'CLI command args: []string{{"{command}"}}', "INFO", at
    )


def walk(name="Apply", at="00:00.000"):
    return record(f"Starting graph walk: walk{name}", at=at)


def started(pid=41, **provider):
    path = path_of(**provider)
    return record(f'provider: starting plugin: path={path} args=["{path}"]') + record(
        f"provider: plugin started: path={path} pid={pid}"
    )


def exited(pid=41, error=None, at="00:00.000", **provider):
    fields = f"plugin={path_of(**provider)} id={pid}" + (f' error="{error}"' if error else "")
    return record(f"provider: plugin process exited: {fields}", "ERROR" if error else "INFO", at)


def relayed(text, name="acme", version="1.2.3"):
    logger = f"provider.terraform-provider-{name}_v{version}_x5"
    return "".join(record(f"{logger}: {line}" if line else logger) for line in text.splitlines())


def lost(address="acme_box.a", rpc="ApplyResourceChange"):
    quoted = address.replace('"', '\\"')
    return record(f'plugin.(*GRPCProvider).{rpc}: error="rpc error: code = Unavailable desc = EOF"', "ERROR") + record(
        f'vertex "{quoted}" error: Plugin did not respond', "ERROR"
    )


def trace(*functions, message="panic: runtime error: index out of range [3] with length 2"):
    functions = functions or ("example.com/terraform-provider-acme/internal/box.createBox",)
    frames = (f"{name}(0xc000010000, {{0x1, 0x2}})\n\t/src/{name.split('.')[-1]}.go:12 +0x1f\n" for name in functions)
    return f"{message}\n\ngoroutine 7 [running]:\n{''.join(frames)}"


def box(summary, detail="", address=None):
    lines = [f"Error: {summary}", "", *([f"  with {address},", ""] if address else []), *detail.splitlines()]
    return "╷\n" + "".join(f"│ {line}\n" for line in lines) + "╵\n"
