"""A span for each model turn, in OpenTelemetry's GenAI conventions.

Every client loads this module, so it imports nothing of OpenTelemetry's.
"""

import sys

from deltaic.plugin import Observer, Request, hookimpl

plugin_api = 1


@hookimpl
def deltaic_observe(request_id: str, model: str, request: Request) -> Observer | None:
    if "opentelemetry.trace" not in sys.modules:  # Then nobody has set a tracer provider.
        return None
    from ._spans import begin

    return begin(request_id, model, request)
