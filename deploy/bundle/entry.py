"""Starts the self-contained collector, after undoing what PyInstaller did to the environment that the job inherits."""

import os
import runpy
import sys
from pathlib import Path

from tflogs.agent.run import shim

# OpenSSL looks where the system that built it keeps these.
CA_FILES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")


def restore_environment() -> None:
    """The loader has read the library path by now. In the job, it would give every program the bundle's libc."""
    for name in ("LD_LIBRARY_PATH", "LD_PRELOAD"):
        os.environ.pop(name, None)
        if (original := os.environ.pop(f"{name}_ORIG", None)) is not None:
            os.environ[name] = original
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]


def trust_the_systems_authorities() -> None:
    """`putenv` reaches OpenSSL but not `os.environ`, from which the job's environment is made."""
    found = next((path for path in CA_FILES if Path(path).exists()), None)
    if found and "SSL_CERT_FILE" not in os.environ:
        os.putenv("SSL_CERT_FILE", found)


restore_environment()
sys.executable = str(Path(sys.executable).with_name("tflogs"))  # a shim must start through the launcher too
if sys.argv[1:2] == [shim.FROZEN_FLAG]:
    del sys.argv[:2]
    runpy.run_path(sys.argv[0])
else:
    from tflogs.cli.main import main

    trust_the_systems_authorities()
    main(prog_name="tflogs")
