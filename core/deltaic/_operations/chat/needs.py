"""Works out what a request asks of a model."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from deltaic_capabilities import Complexity, Needs

from ..._contract.parts import Action, Call, CallResult, Document, Media, Reasoning, Text
from ..._contract.request import Request, Sampling
from ..._decoding.validation import Validator
from .toolset import Toolset

_MEDIA_NEEDS = {
    "image": "image_input",
    "document": "pdf_input",
    "audio": "audio_input",
    "video": "video_input",
}
_TUNING = (*Sampling.__struct_fields__, "max_tokens", "reasoning")
_tuning_of = attrgetter(*_TUNING)
_id_of, _is_deferred = attrgetter("id"), attrgetter("defer")
_NEUTRAL = {
    "temperature": (1,),
    "top_p": (1,),
    "top_k": (0, -1),
    "presence_penalty": (0,),
    "frequency_penalty": (0,),
}
"""The values that ask for nothing. Many clients send them unasked."""
_SIMPLE = Complexity()


class Contents:
    """What a history holds. One pass finds it, so that the fitting can skip what is not there."""

    def __init__(self, request: Request) -> None:
        self.media: list[Media] = []
        self.calls: list[Action] = []
        self.issuers: set[str] = set()
        self.has_reasoning = False
        self.has_unsigned = False
        """Some part can go only to the provider that made it, and has no state that names one."""
        self.cache_markers = 0
        self.has_details = bool(request.web_search or request.provider_tools)
        """The request may hold something for which not every protocol has a place."""
        self._mark(request.system, request.tools)
        for message in request.messages:
            if message.name or message.extra:
                self.has_details = True
            for part in message.content:
                if part.cache or part.extra:
                    self._mark((part,))
                if part.state:
                    self.issuers.add(part.state.issuer)
                if type(part) is Text:
                    continue
                if type(part) is Call:
                    self.calls.append(part)
                elif type(part) is CallResult:
                    if type(part.content) is not str:
                        self.media += [each for each in part.parts if isinstance(each, Media)]
                        self._mark(part.parts)
                elif isinstance(part, Media) and message.role == "user":
                    self.media.append(part)
                else:
                    self.has_details |= isinstance(part, Media) and bool(request.origin)
                    self.calls += [part] if isinstance(part, Action) else []
                    self.has_reasoning |= type(part) is Reasoning
                    self.has_unsigned |= not part.state
        self.has_details |= bool(self.media)
        self.call_ids = frozenset(map(_id_of, self.calls))

    def _mark(self, *groups: Iterable[Any]) -> None:
        for item in chain(*groups):
            if item.cache:
                self.cache_markers += 1
            if item.extra:
                self.has_details = True


def needs_of(
    request: Request, contents: Contents, toolset: Toolset, answer: Validator | None
) -> Needs:
    """Say what a request asks of a model, in a form that is equal for requests that plan alike."""
    declared, chat, last = request.tools, request.task == "chat", request.messages[-1]
    tuning = _tuning_needs(*_tuning_of(request))
    asked = {
        request.task: not chat,
        "streaming": chat and request.stream,
        "tools": declared,
        "web_search": request.web_search,
        "forced_tool_choice": (declared or request.web_search or request.provider_tools)
        and request.tool_choice not in (None, "auto", "none"),
        "parallel_tools": declared and request.parallel_tools,
        "serial_tools": declared and request.parallel_tools is False,
        "strict_tools": toolset.strict,
        "tool_search": declared and any(map(_is_deferred, declared)),
        "schema": answer,
        "json_mode": request.json_mode and not answer,
    }
    lastly = {
        "stop": request.stop,
        "logprobs": request.logprobs is not None,
        # A turn that was paused at a hosted tool goes back as it is, and is no prefill.
        "prefill": last.role == "assistant" and type(last.content[-1]) is Text,
        "prompt_cache": contents.cache_markers,
        "metadata": request.metadata,
    }
    return replace(
        tuning,
        names=(
            *filter(asked.get, asked),
            *tuning.names,
            *filter(lastly.get, lastly),
            *(_of_media(contents.media) if chat else _of_task(request)),
        ),
        task=request.task,
        schema_features=answer.features if answer else (),
        schema_complexity=answer.complexity if answer else _SIMPLE,
        tool_features=toolset.features,
        tool_complexity=toolset.complexity,
        tool_count=len(declared),
        stop_count=len(request.stop),
        blank_stop=not all(map(str.strip, request.stop)),
        issuers=frozenset(contents.issuers),
        written_in=request.origin.protocol if request.origin else None,
        only_protocol=_only_protocol(request) if request.provider_tools else None,
    )


@lru_cache(maxsize=1024, typed=True)
def _tuning_needs(*values: Any) -> Needs:
    """The needs of the tuning options alone. A program uses few sets of them."""
    tuning = {name: value for name, value in zip(_TUNING, values, strict=True) if value is not None}
    reasoning, max_tokens = tuning.get("reasoning"), tuning.get("max_tokens")
    asked = {
        "reasoning": reasoning,
        "reasoning_off": reasoning is False,
        "max_tokens": max_tokens,
        "sampling": "temperature" in tuning or "top_p" in tuning,
        "top_k": "top_k" in tuning,
        "penalties": "presence_penalty" in tuning or "frequency_penalty" in tuning,
        "seed": "seed" in tuning,
    }
    return Needs(
        names=tuple(filter(asked.get, asked)),
        effort=reasoning if isinstance(reasoning, str) else None,
        reasoning_tokens=reasoning if type(reasoning) is int else None,
        max_tokens=max_tokens,
        sampling=tuple((name, value) for name, value in tuning.items() if name in _NEUTRAL),
        tuning=frozenset(tuning),
        neutral=frozenset(n for n, value in tuning.items() if value in _NEUTRAL.get(n, ())),
    )


def _only_protocol(request: Request) -> str | None:
    bound = (t.protocol for t in request.provider_tools if not (t.search or t.optional))
    return next(bound, None)


def _of_media(media: list[Media]) -> list[str]:
    """Every model can read a text file, since it can be sent as text."""
    if not media:
        return []
    kinds = {part.kind for part in media if not (isinstance(part, Document) and part.is_text)}
    names = [need for kind, need in _MEDIA_NEEDS.items() if kind in kinds]
    linked = any(isinstance(part, Document) and part.url for part in media)
    return [*names, "document_urls"] if linked else names


def _of_task(request: Request) -> list[str]:
    """What a media task needs beyond what its name says. None of it can be dropped."""
    inputs = request.inputs
    references = {part.kind for part in inputs if request.task == "reference-to-video"}
    asked = {
        "media.size": request.size,
        "media.aspect_ratio": request.aspect_ratio,
        "media.resolution": request.resolution,
        "media.duration": request.duration,
        "media.file_inputs": any(part.url is None for part in inputs),
        "media.url_inputs": any(part.url for part in inputs),
        "media.video_references": "video" in references,
        "media.audio_references": "audio" in references,
    }
    return [name for name, wanted in asked.items() if wanted]
