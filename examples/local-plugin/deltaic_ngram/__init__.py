"""An n-gram model as a deltaic provider."""

import random
from collections.abc import AsyncGenerator
from functools import cached_property
from pathlib import Path

import anyio.to_thread

from deltaic import SettingsError, Usage
from deltaic.plugin import Info, LocalProvider, ProviderSettings, Signal, Stop, TextDelta, Turn

from .model import END, Trigrams


class NgramSettings(ProviderSettings, frozen=True, kw_only=True):
    corpus: str = str(Path(__file__).with_name("harbour.txt"))
    """The text to train on, a sentence to a line."""


class Ngram(LocalProvider):
    plugin_api = 1
    Settings = NgramSettings
    settings: NgramSettings

    @cached_property
    def model(self) -> Trigrams:
        try:
            return Trigrams(Path(self.settings.corpus).read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise SettingsError(f"The corpus {self.settings.corpus} is unusable: {error}") from None

    async def signals(self, turn: Turn) -> AsyncGenerator[Signal, None]:
        request = turn.request
        words = request.messages[-1].text.split()
        read, rng = len(words), random.Random(request.seed)
        temperature = 1 if request.temperature is None else request.temperature
        top_p = 1 if request.top_p is None else request.top_p
        ending = Stop("length", "max_tokens")
        for _ in range(request.max_tokens or turn.profile.output_limit):
            # A model blocks while it loads and computes, so it runs off the event loop.
            word = await anyio.to_thread.run_sync(
                lambda: self.model.next_word(words, rng, temperature, top_p)
            )
            if word == END:
                ending = Stop("stop", "end_of_line")
                break
            yield TextDelta("text", f" {word}" if len(words) > read else word)
            words.append(word)
        yield Info(usage=Usage(input_tokens=read, output_tokens=len(words) - read))
        yield ending
