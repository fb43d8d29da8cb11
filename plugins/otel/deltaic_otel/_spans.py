"""A turn's span and its attributes.

The names are written out, since the package that lists them keeps them in a private module.
"""

import os
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from opentelemetry import trace

from deltaic import Ending, Error, RunManifest
from deltaic.plugin import Observer, Request

from . import _content

_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT_VALUES = ("true", "span_only", "span_and_event")
_PROVIDERS = {
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "x-ai": "x_ai",
}
"""The conventions' own spellings."""


def begin(request_id: str, model: str, request: Request) -> Observer | None:
    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    operation = "chat" if request.task == "chat" else "generate_content"
    provider_name, _, name = model.partition("/")
    # These are there from the start, for a sampler to read.
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _PROVIDERS.get(provider_name, provider_name),
        "gen_ai.request.model": name,
        "deltaic.request_id": request_id,
        "deltaic.requested_model": model,
    }
    span = _tracer().start_span(
        f"{operation} {name}", kind=trace.SpanKind.CLIENT, attributes=attributes
    )
    return partial(_end, span, operation, request) if span.is_recording() else None


@cache
def _tracer() -> trace.Tracer:
    return trace.get_tracer("deltaic", version("deltaic-otel"))


def _end(span: trace.Span, operation: str, request: Request, ending: Ending) -> None:
    try:
        attributes = _asked(request) | _answered(ending)
        with_content = os.environ.get(_CONTENT_VARIABLE, "").strip().lower() in _CONTENT_VALUES
        if with_content:
            attributes |= _content.attributes(request, ending.response)
        if isinstance(ending, Error):
            attributes["error.type"] = ending.error.type
            # A provider's message may quote the prompt.
            span.set_status(trace.StatusCode.ERROR, ending.error.message if with_content else None)
        span.update_name(f"{operation} {ending.model}")  # A fallback may have answered.
        span.set_attributes({name: each for name, each in attributes.items() if each is not None})
    finally:
        span.end()


def _asked(request: Request) -> dict[str, Any]:
    if request.task != "chat":
        output = "video" if "video" in request.task else "image"
    else:
        output = "json" if request.schema or request.json_mode else "text"
    return {
        "gen_ai.output.type": output,
        "gen_ai.request.max_tokens": request.max_tokens,
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.request.top_p": request.top_p,
        "gen_ai.request.top_k": request.top_k,
        "gen_ai.request.presence_penalty": request.presence_penalty,
        "gen_ai.request.frequency_penalty": request.frequency_penalty,
        "gen_ai.request.seed": request.seed,
        "gen_ai.request.stop_sequences": request.stop or None,
        "deltaic.task": request.task,
    }


def _answered(ending: Ending) -> dict[str, Any]:
    response = ending.response
    run, usage = response.run, response.usage
    return {
        "gen_ai.provider.name": _vendor(run),
        "gen_ai.request.model": ending.model,
        "gen_ai.response.model": response.resolved_model,
        "gen_ai.response.finish_reasons": [response.finish_reason or "error"],
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        "deltaic.provider": run.provider,
        "deltaic.protocol": run.protocol,
        "deltaic.attempts": len(run.attempts),
    }


def _vendor(run: RunManifest) -> str:
    """Settings may call a provider anything, but its price list still names the vendor."""
    name = run.provider if run.provider in _PROVIDERS else run.prices_id or run.provider
    return _PROVIDERS.get(name, name)
