"""Images and video from fal."""

from deltaic.plugin import Provider

from ._queue import Queue

__all__ = ["Fal", "Queue"]


class Fal(Provider):
    """fal's queue. A model is an endpoint's id, such as `fal-ai/flux/dev`."""

    plugin_api = 1
