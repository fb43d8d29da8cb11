"""What a response cost."""

from .response import Response


def cost_of(response: Response) -> float | None:
    reported = response.extensions.get("cost")
    return reported if isinstance(reported, int | float) else None
