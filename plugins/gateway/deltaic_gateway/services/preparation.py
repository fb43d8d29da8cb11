"""Applies the key's and the route's rules to a request, and gives the arguments for the client."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from deltaic import AsyncClient, Plan
from deltaic.plugin import Request, encode_json, request_tokens
from deltaic_translation import Rules, StateSigner, is_plain, left_out, origin, with_twins

from ..bodies import check_shape
from ..context import RequestContext
from ..rejections import Rejection, Scrubber
from ..routing.router import Route, Router, RouteTarget
from ..security.encrypted_ids import FILES, EncryptedIds
from ..settings import read_settings
from .worker import Worker


class GatewayRequest(Struct, kw_only=True):
    """A request as an endpoint read it. Nothing in it is trusted yet."""

    model: str
    request: Request
    options: dict[str, Any] = field(default_factory=dict)
    """For the client, beside those that the route sets."""
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What to pass through, by protocol or provider."""
    left_out: Sequence[str] = ()
    job: bool = False
    """It asks for an image or a video."""


class Prepared(Struct, kw_only=True):
    """The arguments for the client."""

    targets: list[RouteTarget]
    request: Request
    options: dict[str, Any]
    input_tokens: int
    """An estimate of what the model will read."""


class Preparer:
    """The part of a gateway that does no I/O. Making one checks the settings."""

    def __init__(self, client: AsyncClient, worker: Worker, earlier: "Preparer | None") -> None:
        self.client, self.worker, self.store = client, worker, worker.store
        self.settings = read_settings(client.settings.gateway)
        self.router: Router = Router(client, self.settings, earlier.router if earlier else None)
        providers = self.router.providers.values()
        self.scrubber = Scrubber(each.base_url for each in providers)
        # Behind a proxy, a provider's files still have its usual address.
        addresses = (url for p in providers for url in (p.base_url, p.manifest.endpoint.base_url))
        self._upstreams = set(map(origin, filter(None, addresses)))
        self._caches = "cache" in client.settings.middleware

    def state_signer(self, context: RequestContext) -> StateSigner:
        return StateSigner(self.store.secret, context.key.id, self.settings.body_bytes)

    def encrypted_ids(self, context: RequestContext) -> EncryptedIds:
        return EncryptedIds(self.store.secret, context.key.id)

    def route(self, context: RequestContext, model: str) -> Route:
        context.report["requested_model"] = model[:256]
        route = self.router.route(model, context.key)
        context.route = route.name
        return route

    def targets(
        self,
        context: RequestContext,
        route: Route,
        issuers: Sequence[str] = (),
        request: Request | None = None,
        input_tokens: int = 0,
    ) -> list[RouteTarget]:
        """The route's targets, in order. A budget could not hold on one that has no price."""
        targets = self.router.order(route, issuers, request, input_tokens)
        if context.key.budgeted and not (targets := [t for t in targets if t.price]):
            raise Rejection(
                403,
                "`model`: this key has a budget, and the model has no price. The gateway's "
                "operator can give one under [gateway.prices].",
            )
        return targets

    def call_options(
        self,
        context: RequestContext,
        route: Route,
        targets: Sequence[RouteTarget],
        provider_headers: Mapping[str, Mapping[str, str]] | None = None,
    ) -> dict[str, Any]:
        """The options that every operation takes, including what middleware is told."""
        key, rules = context.key, route.settings
        cache = self._caches if rules.cache is None else rules.cache
        options: dict[str, Any] = {
            "on_missing": rules.on_missing,
            "fallbacks": [each.name for each in targets[1:]],
            "request_id": context.id,
            "context": {"key": key.id, "team": key.team, "route": route.name, "cache": cache},
        }
        headers = dict(provider_headers or ())
        if context.trace_headers:
            headers |= {each.provider.name: context.trace_headers for each in targets}
        if headers:
            options["provider_headers"] = headers
        return options

    def prepare(self, context: RequestContext, asked: GatewayRequest) -> Prepared:
        context.request = asked.request
        route = self.route(context, asked.model)
        if context.large:
            self._check_schemas(asked.request)
        if asked.job:
            route = route.for_jobs()
        rules, budgeted = route.settings, context.key.budgeted
        request = asked.request if asked.job else rules.with_defaults(asked.request)
        if request.max_tokens is not None and request.max_tokens < 1:
            raise Rejection(400, "`max_tokens` must be 1 or more.")
        checks = Rules(
            allow=rules.allow, budgeted=budgeted, upstreams=self._upstreams, own_files=(FILES,)
        )
        issuers: list[str] = []
        if not is_plain(request.messages):
            request = checks.check_messages(request)
            messages = self.encrypted_ids(context).restore(request.messages)
            request = replace(request, messages=self.state_signer(context).restore(messages))
            issuers = _issuers(request) if rules.order_varies else []
        input_tokens = request_tokens(request)
        targets = self.targets(context, route, issuers, request, input_tokens)
        request = checks.check_tools(request, lambda protocol: _reaches(protocol, targets))
        options = self.call_options(context, route, targets, asked.options.get("provider_headers"))
        # The clients of a compatible API judge calls themselves, unless the route says otherwise.
        checked = not request.origin if rules.check_arguments is None else rules.check_arguments
        options |= {"check_arguments": checked, "raise_on_error": False}
        if asked.options:
            options |= {k: v for k, v in asked.options.items() if k != "provider_headers"}
        if asked.fields:
            asked.fields = {to: checks.check_fields(to, each) for to, each in asked.fields.items()}
            options["provider_options"] = with_twins(asked.fields)
        if budgeted and not asked.job:  # Each follow-up is billed, and none was reserved for.
            options["follow_pauses"] = False
        return Prepared(
            targets=targets, request=request, options=options, input_tokens=input_tokens
        )

    def _check_schemas(self, request: Request) -> None:
        limits = self.settings.schema_objects, self.client.settings.limits.json_depth
        answer = [request.schema.json_schema] if request.schema else []
        for schema in (*answer, *(tool.parameters for tool in request.tools)):
            check_shape(encode_json(schema), *limits, "schema")

    def left_out(self, asked: GatewayRequest, plan: Plan) -> list[str]:
        provider = self.router.providers.get(plan.provider)
        provider_type = provider.manifest.provider if provider else plan.provider
        return [*asked.left_out, *left_out(asked.fields, plan, provider_type)]


def _issuers(request: Request) -> list[str]:
    """The providers whose opaque state a conversation holds."""
    states = (part.state for message in request.messages for part in message.content)
    return [state.issuer.partition("/")[0] for state in states if state]


def _reaches(addressee: str, targets: Sequence[RouteTarget]) -> bool:
    """Whether what is addressed to a provider or a protocol could go to one of the targets."""
    for provider in (each.provider for each in targets):
        pinned, manifest = provider.settings.protocol, provider.manifest
        protocols = [pinned] if pinned else manifest.protocols
        if addressee in (provider.name, manifest.provider, *protocols):
            return True
    return False
