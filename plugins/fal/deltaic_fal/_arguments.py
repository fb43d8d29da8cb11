"""A model's arguments. Each fal endpoint has a schema of its own, so these are conventions."""

from typing import Any

from deltaic.plugin import Turn


def arguments(turn: Turn) -> dict[str, Any]:
    request = turn.request
    duration: int | str | None = request.duration
    if duration and (pattern := turn.quirks.get("duration_format")):
        duration = pattern.replace("{}", str(duration))
    width, _, height = (request.size or "").partition("x")
    fields: dict[str, Any] = {
        "prompt": request.prompt,
        "image_size": {"width": int(width), "height": int(height)} if request.size else None,
        "aspect_ratio": request.aspect_ratio,
        "resolution": request.resolution,
        "duration": duration,
        "seed": request.seed,
    }
    listed = request.task in ("image-edit", "reference-to-video")
    for part in request.inputs:
        if listed:
            fields.setdefault(f"{part.kind}_urls", []).append(part.as_url())
        else:
            fields[f"{part.kind}_url"] = part.as_url()
    names = turn.quirks.get("argument_names", {})
    return {names.get(name, name): value for name, value in fields.items() if value is not None}
