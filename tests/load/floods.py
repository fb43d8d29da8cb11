"""Replies that a provider should never send, sized against the default limits."""

import itertools
import json
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass

MIB = 1 << 20
DEEP = "[" * 200_000 + "]" * 200_000


@dataclass
class Flood:
    """`first`, and then `again` without end. `setting` is the limit that must stop it."""

    setting: str
    first: bytes = b""
    again: bytes | Callable[[], bytes] = b""
    protocol: str = "openai-chat"
    gzip: bool = False
    slow: bool = False

    def chunks(self):
        again = self.again() if callable(self.again) else self.again
        block = again * (MIB // len(again) + 1) if again else b""
        yield self.first
        # Four times any limit, so that a broken one fails the test and does not hang it.
        yield from itertools.repeat(block, 1024 * MIB // len(block) if block else 0)

    def body(self):
        if not self.gzip:
            return self.chunks()
        packer = zlib.compressobj(1, wbits=31)
        return (packer.compress(each) + packer.flush(zlib.Z_SYNC_FLUSH) for each in self.chunks())


def provider_for(protocol, url):
    table = {"base_url": url, "api_key": "dummy-key", "protocol": protocol}
    kind = protocol.partition("-")[0]
    return table | {"type": kind} | ({"region": "us-east-1"} if kind == "bedrock" else {})


def _chunk(finish=None, **delta):
    choice = {"delta": delta} | ({"finish_reason": finish} if finish else {})
    text = json.dumps({"choices": [choice]}, ensure_ascii=False, separators=(",", ":"))
    return f"data: {text}\n\n".encode()


def _huge(mib, ending):
    return _chunk(content=f"?{ending}").replace(b"?", b"a" * mib * MIB)


def _call(arguments, **function):
    return _chunk(tool_calls=[{"index": 0, "function": {"arguments": arguments, **function}}])


def whole_call(arguments):
    return _call(arguments, name="f") + _chunk("tool_calls")


def _prelude(length):
    lengths = struct.pack(">II", length, 0)
    return lengths + zlib.crc32(lengths).to_bytes(4)


_PAGE = "a" * 60_000
FLOODS = {
    "line": Flood("frame_bytes", b"data: ", b"a"),
    "line of NDJSON": Flood("frame_bytes", b'{"message":"', b"a", "ollama-chat"),
    "compressed line": Flood("frame_bytes", b"data: ", b"a", gzip=True),
    "false frame length": Flood("frame_bytes", _prelude(2**32 - 1), protocol="bedrock-converse"),
    "deep frame": Flood("json_depth", b'data: {"unknown":%b}\n\n' % DEEP.encode()),
    "deep arguments": Flood("json_depth", whole_call(DEEP)),
    "arguments": Flood("argument_bytes", _call("", name="f"), _call(_PAGE)),
    "long keep-alives": Flood("response_bytes", again=b": %b\n\n" % _PAGE.encode()),
    "big deltas": Flood("response_bytes", again=_chunk(content=_PAGE)),
    # One wide character makes Python hold a whole string at four bytes to the character.
    "big deltas, each wide": Flood("response_bytes", again=_chunk(content=f"{_PAGE}😀")),
    "big deltas, one wide": Flood("response_bytes", _chunk(content="😀"), _chunk(content=_PAGE)),
    "huge deltas": Flood("response_bytes", again=lambda: _huge(60, ""), slow=True),
    "huge deltas, wide": Flood("response_bytes", again=lambda: _huge(60, "😀"), slow=True),
    "huge deltas, wide, that fit": Flood(
        "response_bytes", again=lambda: _huge(31, "😀"), slow=True
    ),
    "compressed answer": Flood("response_bytes", again=_chunk(content=_PAGE), gzip=True, slow=True),
    "tiny deltas": Flood("response_bytes", again=_chunk(content="ab"), slow=True),
    "tiny deltas, wide": Flood("response_bytes", again=_chunk(content="語😀"), slow=True),
    "keep-alives": Flood("response_bytes", again=b": keep-alive\n\n", slow=True),
}
