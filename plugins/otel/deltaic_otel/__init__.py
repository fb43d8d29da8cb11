"""A span and metrics for each call, in OpenTelemetry's GenAI conventions.

Every client loads this module, so it imports nothing of OpenTelemetry's.
"""

import sys
from functools import cache
from importlib import import_module
from types import ModuleType

from deltaic import CallContext, Ending, Middleware
from deltaic.plugin import hookimpl

plugin_api = 1


@cache
def _recorder() -> ModuleType:
    """An import statement would cost each call 1% of its time."""
    return import_module("._recording", __name__)


class _Telemetry(Middleware):
    def active(self) -> bool:
        """Nobody can have set a provider without importing the API."""
        if "opentelemetry.trace" not in sys.modules and "opentelemetry.metrics" not in sys.modules:
            return False
        return bool(_recorder().is_configured())

    def before(self, call: CallContext) -> None:
        call.state["recording"] = _recorder().Recording(call)

    def after(self, call: CallContext, ending: Ending) -> None:
        call.state["recording"].end(ending)


@hookimpl
def deltaic_middleware() -> Middleware:
    return _Telemetry()
