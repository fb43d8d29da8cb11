"""What a request is expected to use, and what it is charged in the end."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from deltaic import Bill, CallResult, Media, Part, Usage
from deltaic.plugin import Request, most_tokens

from ..routing.router import RouteTarget
from ..store.records import LARGEST

_INPUT_MARGIN = 5
"""Times the estimate: a token can be a single byte, and writing it to a cache costs extra."""
_TOOL_PROMPT_TOKENS = 1000
"""Providers add instructions of their own to a request with tools or a schema."""
_UNKNOWN_WINDOW_TOKENS = 1_000_000


class Charge(Struct, frozen=True, gc=False):
    """What one attempt is charged. `cost` is in US dollars, and None if the model has no price."""

    model: str
    usage: Usage
    cost: float | None
    estimated: bool = False


class UsageEstimate(Struct, frozen=True):
    """What a request may use. With no `output_tokens`, the model's limit is the only bound."""

    targets: Sequence[RouteTarget]
    input_tokens: int
    output_tokens: int | None
    reasoning_tokens: int = 0
    """What a protocol may have to add to the output limit."""
    most_input_tokens: int | None = None
    """What a budget reserves for, where more is known than the estimate."""
    usage: Usage | None = None
    """Other counts that the request is charged by, such as seconds of audio."""
    free: bool = False
    """The request counts towards a rate of requests, and costs nothing."""

    def most(self, output_tokens: int | None) -> float:
        """Return the cost at the dearest target, if the request wrote all that it may."""
        costs, read = [], self.most_input_tokens or self.input_tokens * _INPUT_MARGIN
        for target in self.targets:
            output = target.output_limit if output_tokens is None else output_tokens
            output = min(output + self.reasoning_tokens, LARGEST)
            costs.append(self._charge(target, read, output).cost or 0)
        return max(costs)

    def charge(self, model: str, output_tokens: int = 0) -> list[Charge]:
        """Charge a request that left no bill, since it was cancelled or its worker died."""
        target = self.target(model) or self.targets[0]
        return [] if self.free else [self._charge(target, self.input_tokens, output_tokens)]

    def charges(self, bills: Sequence[Bill]) -> list[Charge]:
        """Charge every attempt that was billed, or may have been.

        The operator's own price comes first. Otherwise the bill knows the provider's figure or the
        list price.
        """
        charges = []
        for bill in () if self.free else bills:
            target = self.target(bill.model)
            price = target.price if target else None
            cost = None if target and target.price_is_own else bill.cost
            if cost is None and price:
                cost = price.cost(bill.usage)
            charges.append(Charge(bill.model, bill.usage, cost, bill.estimated or not bill.certain))
        return charges

    def target(self, model: str) -> RouteTarget | None:
        """Middleware may have sent the request to a model that is not among the targets."""
        for target in self.targets:
            if target.name == model:
                return target
        return None

    def _charge(self, target: RouteTarget, input_tokens: int, output_tokens: int) -> Charge:
        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
        if self.usage:
            usage = self.usage | usage
        return Charge(target.name, usage, target.price.cost(usage) if target.price else None, True)


def total_cost(charges: Sequence[Charge]) -> float | None:
    """Add up what has a price. The result is None if something was used and none of it has one."""
    costs = [each.cost for each in charges if each.cost is not None]
    return sum(costs) if costs or not charges else None


def with_hidden_output(bills: Sequence[Bill], tokens: int) -> Sequence[Bill]:
    """Add an estimate of reasoning that no stream showed, if the provider's count never came."""
    if not (tokens and bills and bills[-1].estimated and bills[-1].usage.reasoning_tokens is None):
        return bills
    *earlier, last = bills
    usage = replace(last.usage, output_tokens=(last.usage.output_tokens or 0) + tokens)
    return [*earlier, replace(last, usage=usage)]


def most_input_tokens(request: Request, targets: Sequence[RouteTarget]) -> int:
    """The most that a request can be charged for. Only a model's window bounds a document."""
    if any(_is_unbounded(part) for message in request.messages for part in message.content):
        return max(each.window or _UNKNOWN_WINDOW_TOKENS for each in targets) * 5 // 4
    added = _TOOL_PROMPT_TOKENS if request.tools or request.schema else 0
    return most_tokens(request) + added


def _is_unbounded(part: Part) -> bool:
    if isinstance(part, CallResult):
        return not isinstance(part.content, str) and any(map(_is_unbounded, part.content))
    return isinstance(part, Media) and part.kind != "image"
