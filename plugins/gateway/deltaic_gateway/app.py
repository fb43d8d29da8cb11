"""The ASGI application: which handler serves which path, and what surrounds every handler."""

import asyncio
import logging
import math
import os
import time
from collections.abc import Callable

import msgspec
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from deltaic import AsyncClient, Refusal, SettingsError, UsageError
from deltaic.plugin import provider_failure

from .api.endpoint import Endpoint
from .api.table import endpoints
from .context import RequestContext
from .keys import KEY_VARIABLE, OWNER
from .rejections import Rejection
from .services.advice import for_caller
from .services.inference import Gateway
from .services.keys import Conflict, NotFound
from .services.lifecycle import Lifecycle, load_client
from .services.tracing import join_trace, leave_trace
from .store import StoreError
from .streaming.relay import BROKE

log = logging.getLogger("deltaic.gateway")

_EXPOSED_HEADERS = (
    "x-request-id", "request-id", "retry-after", "x-should-retry", "x-deltaic-requested-model",
    "x-deltaic-target", "x-deltaic-resolved-model", "x-deltaic-left-out", "x-deltaic-max-tokens",
    "x-deltaic-cost", "x-deltaic-estimated",
)  # fmt: skip


def create_app(
    client: AsyncClient | None = None,
    owner_secret: str | None = None,
    *,
    clock: Callable[[], float] = time.time,
) -> "Application":
    """Return the gateway as an ASGI application. Its server must run the lifespan protocol.

    Args:
        client: The client whose providers and `[gateway]` table are served. By default the usual
            settings are read, and only then can the admin API reload them.
        owner_secret: The owner's key. By default it is `DELTAIC_GATEWAY_KEY`.
        clock: Gives the time for budgets, rates, leases and expiry, in seconds since 1970.

    Raises:
        SettingsError: If the settings have a mistake, or there is no owner's key.

    Example:
        ```py
        app = create_app(deltaic.AsyncClient(config="gateway.toml"), os.environ["OWNER_KEY"])
        ```
    """
    if not (secret := owner_secret or os.environ.get(KEY_VARIABLE, "").strip()):
        raise SettingsError(f"The gateway needs the owner's key. Set {KEY_VARIABLE}.")
    load = None if client else load_client
    return Application(Lifecycle(client or load_client(), secret, load, clock))


class Application:
    def __init__(self, lifecycle: Lifecycle) -> None:
        self.lifecycle = lifecycle
        served = [(each, EndpointApp(lifecycle, each)) for each in endpoints()]
        routes = [(each.method, path, app) for each, app in served for path in each.paths]
        # The longer of two patterns is the more exact, so it is tried first.
        routes.sort(key=lambda route: -len(route[1]))
        self._exact = {(method, path): app for method, path, app in routes if "{" not in path}
        self._router = Router(
            [Route(path, app, methods=[method]) for method, path, app in routes],
            default=EndpointApp(lifecycle, Endpoint("", "", unknown)),
            lifespan=lambda _: lifecycle.running(),
            redirect_slashes=False,
        )
        lifecycle.after_reload.append(self._set_up_cors)
        self._set_up_cors()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._cors or self._find(scope))(scope, receive, send)

    def _find(self, scope: Scope) -> ASGIApp:
        return self._exact.get((scope.get("method", ""), scope.get("path", ""))) or self._router

    def _set_up_cors(self) -> None:
        self._cors: ASGIApp | None = None
        if origins := self.lifecycle.gateway.settings.cors_origins:
            self._cors = CORSMiddleware(
                lambda scope, receive, send: self._find(scope)(scope, receive, send),
                allow_origins=origins,
                allow_methods=["*"],
                allow_headers=["*"],
                expose_headers=_EXPOSED_HEADERS,
            )


class EndpointApp:
    """Checks the key, runs the handler, turns what it raises into the API's error, and logs."""

    def __init__(self, lifecycle: Lifecycle, endpoint: Endpoint) -> None:
        self._lifecycle, self._endpoint = lifecycle, endpoint
        self._name = endpoint.name or endpoint.handler.__name__

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway, endpoint = self._lifecycle.gateway, self._endpoint
        context = RequestContext(self._name, scope, receive, send)
        if endpoint.access == "public":
            await endpoint.handler(gateway, context)
            return
        context.operation = "chat" if endpoint.admits else ""
        joined = join_trace(context) if b"traceparent" in context.headers else None
        gateway.in_flight += 1
        try:
            context.secret = endpoint.api.find_key(context)
            await gateway.authenticate(context)
            if endpoint.access == "owner" and context.key is not OWNER:
                raise Rejection(403, "This endpoint needs the owner's key.")
            await endpoint.handler(gateway, context)
        except Exception as error:
            await self._reject(context, _explain(error, gateway, context))
        except asyncio.CancelledError:
            context.outcome = "cancelled"
            raise
        finally:
            gateway.in_flight -= 1
            gateway.worker.body_bytes -= context.body_bytes
            gateway.worker.record(context)
            if joined:
                leave_trace(joined)

    async def _reject(self, context: RequestContext, rejection: Rejection) -> None:
        """Note why a request failed, and tell the client unless its answer has begun."""
        status, failure = rejection.status, rejection.failure
        if status != 499:
            context.outcome = failure.type
            if not context.failure:
                context.failure, context.rejected = failure, True
        if context.status:
            return
        # The official SDKs obey this header. Without it they retry every 5xx.
        headers = [(b"x-should-retry", b"true" if failure.retryable else b"false")]
        if failure.retry_after is not None:
            headers.append((b"retry-after", b"%d" % math.ceil(failure.retry_after)))
        if status == 401:
            headers.append((b"www-authenticate", b"Bearer"))
        await context.reply(self._endpoint.api.error(rejection), status, headers=headers)


def _explain(error: Exception, gateway: Gateway, context: RequestContext) -> Rejection:
    match error:
        case Rejection():
            return error
        case Refusal():
            error = for_caller(error, gateway.router, context.key)
            refusal = gateway.scrubber.data(error.to_dict())
            return Rejection(400, gateway.scrubber.text(str(error)), refusal=refusal)
        case NotFound():
            return Rejection(404, str(error))
        case Conflict():
            return Rejection(409, provider_failure(str(error), status=409, type="invalid_request"))
        case UsageError() | msgspec.ValidationError():
            return Rejection(400, str(error).replace("`$.", "`"))
        case msgspec.DecodeError():
            return Rejection(400, f"The body is not valid JSON: {error}")
        case UnicodeError():
            return Rejection(400, "The body is not valid UTF-8.")
        case StoreError():
            log.warning("%s was refused, since the store is down: %s", context.id, error)
            return Rejection(503, "The gateway cannot reach its store. Try again shortly.")
    log.error("%s failed", context.id, exc_info=error)
    return Rejection(500, BROKE)


async def unknown(gateway: Gateway, context: RequestContext) -> None:
    raise Rejection(404, f"There is no {context.scope['path']!r:.200}. See /openapi.json.")
