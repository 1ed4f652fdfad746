"""Crash rates per provider and version, from Terraform and OpenTofu logs.

`Store` and `TflogsError` are the public Python API. The submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tflogs.errors import TflogsError

__all__ = ["Store", "TflogsError"]

if TYPE_CHECKING:
    from tflogs.api import Store
else:

    def __getattr__(name):
        # Late, so that a command does not wait for pandas.
        if name == "Store":
            return import_module("tflogs.api").Store
        raise AttributeError(f"module 'tflogs' has no attribute {name!r}")
