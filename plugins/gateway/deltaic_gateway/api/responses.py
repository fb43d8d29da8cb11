"""OpenAI's Responses API, with stored responses on any upstream."""

import logging
import os
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from deltaic import Event
from deltaic.plugin import Inbound, Json, provider_failure
from deltaic_translation import StoredTurn, response_records

from ..context import RequestContext
from ..rejections import Rejection
from ..services.inference import Gateway
from ..services.responses import ResponseStore
from ..store import StoreError
from .compatible import CompatibleAPI, CompatWriter
from .conventions import RESPONSES, named_model
from .endpoint import Endpoint

log = logging.getLogger("deltaic.gateway")

_PREVIOUS = "previous_response_id"
_LARGE_BYTES = 1024 * 1024


class ItemsQuery(Struct):
    order: Literal["asc", "desc"] = "desc"
    limit: Annotated[int, Meta(ge=1, le=100)] = 20
    after: str | None = None


class _StoringWriter(CompatWriter):
    """Stores the response before the client learns that it is complete and can ask for it."""

    store: ResponseStore
    context: RequestContext
    input_record: dict[str, bytes]
    seconds: float

    async def end(self, events: Sequence[Event]) -> bytes:
        data = self.write(events)
        if not self.failure:
            try:
                records = await self.context.compute(self._records, data)
                await self.store.put(records | self.input_record, self.seconds)
            except StoreError as error:  # The answer has been paid for, so it still goes out.
                log.warning("The response to %s could not be stored: %s", self.context.id, error)
        return data

    def _records(self, data: bytes) -> dict[str, bytes]:
        return self.store.encrypt(response_records(data, streamed=self.streaming))


class _ResponsesAPI(CompatibleAPI):
    async def answer(self, gateway: Gateway, context: RequestContext, path: str) -> None:
        turn = await gateway.read(context, StoredTurn, checks_depth=True)
        previous, days = turn.head.previous_response_id, gateway.settings.response_days
        if turn.names:
            await _fill_in(gateway, context, turn)
        inbound: Inbound = await context.compute(self.parse, context, path, turn.body)
        stores = bool(days) and turn.head.store is not False
        inbound.context.echoed |= {"store": stores, _PREVIOUS: previous}
        if not stores:
            del turn
            await self.serve(gateway, context, inbound)
            return
        # A request's id is in the log. This one is not, since it unlocks what is stored.
        reply_id, store = os.urandom(20).hex(), _store(gateway, context)
        writer = self.writer(gateway, context, inbound, _StoringWriter, reply_id)
        writer.store, writer.context, writer.seconds = store, context, days * 86_400
        record = turn.input_record(reply_id)
        writer.input_record = await context.compute(store.encrypt, record)
        del turn, record
        await gateway.answer(context, self.request(gateway, context, inbound), writer)


async def _fill_in(gateway: Gateway, context: RequestContext, turn: StoredTurn) -> None:
    """Put what a request names in its place. Raises a `Rejection` if something is not there."""
    most = gateway.settings.body_bytes - len(turn.body)
    missing = turn.fill_in(await _store(gateway, context).get(turn.names, most))
    if missing and missing != _PREVIOUS:
        raise _missing(gateway, 400, f"`{missing}`: this key has no stored item")
    passes_on = False
    if missing:
        route = gateway.route(context, named_model(context, turn.head.model))
        if not (passes_on := _PREVIOUS in route.settings.allow):
            what = f"`{_PREVIOUS}`: this key has no stored response"
            raise _missing(gateway, 400, what, "previous_response_not_found")
        turn.head.store = False  # The gateway does not have the history that it would store.
    context.large = context.large or sum(map(len, turn.items)) > _LARGE_BYTES
    await context.compute(partial(turn.rewrite, keep_previous=passes_on))


def _store(gateway: Gateway, context: RequestContext) -> ResponseStore:
    return ResponseStore(gateway.store, context.key.id)


def _missing(gateway: Gateway, status: int, what: str, code: str = "") -> Rejection:
    """The message goes to the request history, so it must not hold the id."""
    days = gateway.settings.response_days
    kept = f"They are kept for {days:g} days." if days else "This gateway stores none."
    advice = "Set `store` to false, and send the whole conversation." if status == 400 else ""
    message = f"{what} with that id. {kept} {advice}".strip()
    return Rejection(status, provider_failure(message, status=status, code=code or None))


async def _read(gateway: Gateway, context: RequestContext, kind: str) -> bytes:
    name = f"{kind} {context.scope['path_params']['response_id']}"
    if (record := (await _store(gateway, context).get([name])).get(name)) is None:
        raise _missing(gateway, 404, "This key has no stored response")
    return record


async def get_response(gateway: Gateway, context: RequestContext) -> None:
    await context.reply(await _read(gateway, context, "response"))


async def delete_response(gateway: Gateway, context: RequestContext) -> None:
    records = response_records(await _read(gateway, context, "response"))
    id_ = context.scope["path_params"]["response_id"]
    await _store(gateway, context).delete([f"input {id_}", *records])
    await context.reply_json({"id": id_, "object": "response", "deleted": True})


async def input_items(gateway: Gateway, context: RequestContext) -> None:
    query = context.query(ItemsQuery)
    stored = msgspec.json.decode(await _read(gateway, context, "input"), type=list[Json])
    items = [_listed(item, position) for position, item in enumerate(stored)]
    if query.order == "desc":
        items.reverse()
    ids = [item["id"] for item in items]
    if query.after and query.after not in ids:
        raise Rejection(400, "`after` is not the id of one of the response's input items.")
    rest = items[ids.index(query.after) + 1 :] if query.after else items
    page = rest[: query.limit]
    first, last = (page[0]["id"], page[-1]["id"]) if page else (None, None)
    await context.reply_json(
        {
            "object": "list",
            "data": page,
            "first_id": first,
            "last_id": last,
            "has_more": len(rest) > len(page),
        }
    )


def _listed(item: Json, position: int) -> Json:
    """An item in its full form, which a client may have shortened."""
    if isinstance(text := item.get("content"), str):
        kind = "output_text" if item.get("role") == "assistant" else "input_text"
        item["content"] = [{"type": kind, "text": text}]
    return item | {
        "id": item.get("id") or f"item_{position}",
        "type": item.get("type") or "message",
    }


_ONE = "/v1/responses/{response_id}"

ENDPOINTS = [
    _ResponsesAPI(RESPONSES).endpoint("/v1/responses", "responses", "Create a response"),
    Endpoint("GET", _ONE, get_response, "Get a stored response", RESPONSES),
    Endpoint("DELETE", _ONE, delete_response, "Delete a stored response", RESPONSES),
    Endpoint(
        "GET",
        f"{_ONE}/input_items",
        input_items,
        "List a stored response's input",
        RESPONSES,
        query=ItemsQuery,
    ),
]
