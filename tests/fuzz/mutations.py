"""One seeded mutator. It damages bytes, or keeps the framing and changes the JSON or TOML in it."""

import json
import re
import struct
from zlib import crc32

HALF = "\ud83d"
ODD_VALUES = [
    None, True, False, 0, -1, 1, 0.5, 2**31, 2**63, -(2**70), 10**400, 1e308, float("nan"),
    "", " ", "0", "null", "{", "{}", "[]", "\0", "\r\n", "é" * 3000, "data:", "data:;base64,=",
    HALF, "\ude00", f"a{HALF}b", [], [None], [[]], [{}], [1], ["a"], [HALF], {}, {"": None},
    {"type": None}, {"type": []}, {HALF: HALF}, json.loads("[" * 140 + "]" * 140),
]  # fmt: skip
ODD_BYTES = [
    b"\n", b"\r", b"\n\n", b"\0", b"\xff", b"\xc3", b"\xed\xa0\xbd", b"\xef\xbb\xbf", b'"', b"\\",
    b"\\ud83d", b"{", b"}", b"[", b",", b":", b"-", b"e999", b"9" * 5000, b"[" * 3000,
    b"data: ", b"event: error\n", b"data: [DONE]\n\n",
]  # fmt: skip
ODD_TOML = [
    b"true", b"0", b"-1", b"9" * 30, b"nan", b'""', b'"+"', b'"\\u0000"', b"[]", b'[""]', b"[1]",
    b'["a+a"]', b"[[]]", b"{}", b"{a = 1}", b"2027-01-02", b"12:00:00", b"{a = [12:00:00, nan]}",
]  # fmt: skip


def mutate(data, random):
    for _ in range(random.choice((1, 1, 1, 2, 3))):
        data = _damage(data, random) if random.random() < 0.2 else _restructure(data, random)
    return data


def _damage(data, random):
    start = random.randint(0, len(data))
    end = start + random.choice((0, 0, 1, 4, 40, len(data)))
    patch = random.choice((b"", random.randbytes(1), random.choice(ODD_BYTES), data[start:end] * 2))
    return data[:start] + patch + data[end:]


def _restructure(data, random):
    if changed := _change_json(data, random):
        return changed
    frames = _aws_frames(data) or re.findall(rb"(?:event:.*\n)?.+\n*", data) or [data]
    at = random.randrange(len(frames))
    frame = frames[at]
    if random.random() < 0.15:  # Drop it, or put it somewhere else as well.
        frames.insert(random.randint(0, len(frames)), frame) if at % 2 else frames.pop(at)
    elif _aws_frames(frame):
        frames[at] = _change_aws_frame(frame, random)
    elif setting := re.match(rb"[\w-]+ = ", frame):
        frames[at] = setting[0] + random.choice(ODD_TOML) + b"\n"
    elif found := re.fullmatch(rb"(.*?)(\{.*\})(\s*)", frame, re.DOTALL):
        frames[at] = found[1] + (_change_json(found[2], random, data) or found[2]) + found[3]
    return b"".join(frames)


def _change_json(data, random, whole=b""):
    """Swap, drop, copy or add one value. Gives None for what is not JSON."""
    try:
        root = [json.loads(data)]
        places = list(_places(root))
    except (ValueError, RecursionError):
        return None
    (holder, key), (other, other_key) = random.choice(places), random.choice(places)
    words = [word.decode() for word in re.findall(rb'"([\w.-]+)"', whole or data)] or [""]
    odd, borrowed = random.choice(ODD_VALUES), json.loads(json.dumps(other[other_key]))
    match random.randrange(10), holder:
        case 0, _ if holder is not root:
            del holder[key]
        case 1, list():
            holder.insert(key, random.choice((odd, borrowed)))
        case 1, dict():
            holder[random.choice(words)] = random.choice((odd, borrowed))
        case 2, _:
            holder[key] = borrowed
        case 3, _:
            holder[key] = random.choice(words)
        case 4, _ if isinstance(holder[key], str):
            holder[key] += HALF
        case _:
            holder[key] = odd
    return json.dumps(root[0]).encode()


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def _aws_frames(data):
    frames = []
    while len(data) >= 16 and crc32(data[:8]) == int.from_bytes(data[8:12]):
        size = max(16, int.from_bytes(data[:4]))
        frames.append(data[:size])
        data = data[size:]
    return frames


def _change_aws_frame(frame, random):
    """The checksums are made good, so that the damage gets past them."""
    end = 12 + int.from_bytes(frame[4:8])
    headers, payload = frame[12:end], frame[end:-4]
    if random.random() < 0.1:
        headers = _damage(headers, random)
    else:
        payload = mutate(payload, random)
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return message + crc32(message).to_bytes(4)
