"""The plugin API. A plugin imports only this module and `deltaic` itself.

Its version is `PLUGIN_API`, which each plugin declares as `plugin_api`.
"""

from deltaic_capabilities import (
    CAPABILITIES,
    TASKS,
    Manifest,
    Needs,
    Strategy,
    parse_manifest,
    suggest,
)

from ._config.forms import read_messages
from ._config.loader import PLUGIN_API, installed, load_manifest, load_protocol
from ._config.tables import read_table
from ._contract.audio_formats import AUDIO_MEDIA_TYPES
from ._contract.common_form import CacheControl, cache_of, own_state, read_call, read_parts
from ._contract.errors import (
    FailureType,
    malformed,
    over_limit,
    provider_failure,
    transport_failure,
)
from ._contract.estimates import (
    most_tokens,
    request_tokens,
    text_tokens,
)
from ._contract.json import (
    ANY_JSON,
    decode_json,
    encode_json,
    escape_line_breaks,
    json_structure,
    nests_deeper,
    to_builtins,
)
from ._contract.parts import Cache, Extra, media_class
from ._contract.request import TOOL_MODES, Effort, Pause, Request, Sampling, Schema
from ._contract.retrieval import Purpose
from ._contract.sources import ProviderTool
from ._contract.speech import AudioFormat, Timestamps
from ._decoding.decoder import Decoder, http_failure
from ._decoding.framing import NDJSON, SSE, Frame, Framer
from ._decoding.reader import Reader
from ._decoding.signals import (
    AudioChunk,
    CallDelta,
    Cite,
    Close,
    Done,
    Info,
    Opaque,
    Open,
    Result,
    Signal,
    Status,
    Stop,
    StopReason,
    TextDelta,
    Whole,
)
from ._plugin_api.batches import (
    BatchAPI,
    BatchDraft,
    BatchResult,
    BatchServer,
    BatchState,
    RunRequest,
    SimulatedBatch,
)
from ._plugin_api.counting import CountProtocol, CountServer
from ._plugin_api.hookspecs import Observer, hookimpl
from ._plugin_api.jobs import Job, JobProtocol, path_of
from ._plugin_api.media_server import MediaServer, SimulatedJob
from ._plugin_api.objects import (
    Json,
    base64_json,
    join_input,
    media_url,
    present,
    read_logprobs,
    search_to_write,
    state_of,
    with_extra,
    with_provider_tools,
)
from ._plugin_api.operations import (
    BinaryFramer,
    EmbedProtocol,
    OperationInbound,
    OperationProtocol,
    OperationServer,
    ResultDecoder,
    base_model,
    input_usage,
    read_fields,
)
from ._plugin_api.protocol import Protocol
from ._plugin_api.provider import LocalProvider, Provider, ProviderSettings, Signals
from ._plugin_api.reasoning import reasoning_budget, reasoning_effort, reasoning_tokens
from ._plugin_api.secrets import Secret
from ._plugin_api.server import Block, Encoder, Inbound, Server, decode_request, echoed
from ._plugin_api.serving import extra_fields, read_at, sse_event, unknown_fields, web_search_of
from ._plugin_api.simulated import Answer, Received
from ._plugin_api.subschemas import subschemas
from ._plugin_api.tokens import Token, Tokens
from ._plugin_api.turn import Turn
from ._transport.bodies import FormFile, StreamedBody
from ._transport.context import IOContext
from ._transport.wire import HttpReply, HttpRequest

Link = IOContext
"""The name under which version 1 of the plugin API first gave `IOContext`."""

__all__ = [
    "ANY_JSON",
    "AUDIO_MEDIA_TYPES",
    "CAPABILITIES",
    "NDJSON",
    "PLUGIN_API",
    "SSE",
    "TASKS",
    "TOOL_MODES",
    "Answer",
    "AudioChunk",
    "AudioFormat",
    "BatchAPI",
    "BatchDraft",
    "BatchResult",
    "BatchServer",
    "BatchState",
    "BinaryFramer",
    "Block",
    "Cache",
    "CacheControl",
    "CallDelta",
    "Cite",
    "Close",
    "CountProtocol",
    "CountServer",
    "Decoder",
    "Done",
    "Effort",
    "EmbedProtocol",
    "Encoder",
    "Extra",
    "FailureType",
    "FormFile",
    "Frame",
    "Framer",
    "HttpReply",
    "HttpRequest",
    "IOContext",
    "Inbound",
    "Info",
    "Job",
    "JobProtocol",
    "Json",
    "Link",
    "LocalProvider",
    "Manifest",
    "MediaServer",
    "Needs",
    "Observer",
    "Opaque",
    "Open",
    "OperationInbound",
    "OperationProtocol",
    "OperationServer",
    "Pause",
    "Protocol",
    "Provider",
    "ProviderSettings",
    "ProviderTool",
    "Purpose",
    "Reader",
    "Received",
    "Request",
    "Result",
    "ResultDecoder",
    "RunRequest",
    "Sampling",
    "Schema",
    "Secret",
    "Server",
    "Signal",
    "Signals",
    "SimulatedBatch",
    "SimulatedJob",
    "Status",
    "Stop",
    "StopReason",
    "Strategy",
    "StreamedBody",
    "TextDelta",
    "Timestamps",
    "Token",
    "Tokens",
    "Turn",
    "Whole",
    "base64_json",
    "base_model",
    "cache_of",
    "decode_json",
    "decode_request",
    "echoed",
    "encode_json",
    "escape_line_breaks",
    "extra_fields",
    "hookimpl",
    "http_failure",
    "input_usage",
    "installed",
    "join_input",
    "json_structure",
    "load_manifest",
    "load_protocol",
    "malformed",
    "media_class",
    "media_url",
    "most_tokens",
    "nests_deeper",
    "over_limit",
    "own_state",
    "parse_manifest",
    "path_of",
    "present",
    "provider_failure",
    "read_at",
    "read_call",
    "read_fields",
    "read_logprobs",
    "read_messages",
    "read_parts",
    "read_table",
    "reasoning_budget",
    "reasoning_effort",
    "reasoning_tokens",
    "request_tokens",
    "search_to_write",
    "sse_event",
    "state_of",
    "subschemas",
    "suggest",
    "text_tokens",
    "to_builtins",
    "transport_failure",
    "unknown_fields",
    "web_search_of",
    "with_extra",
    "with_provider_tools",
]
