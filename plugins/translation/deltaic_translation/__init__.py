"""Serves the clients of one chat protocol from any provider. It does no I/O.

A request goes through these steps. A caller that trusts its clients needs no `Rules`:

```py
inbound = server.parse(path, body)
request, fields = translate(protocol, inbound)
fields = {to: rules.check_fields(to, each) for to, each in fields.items()}
request = rules.check_tools(rules.check_messages(request), reaches)
request = replace(request, messages=signer.restore(request.messages))
stream = client.stream(model, request, provider_options=with_twins(fields), check_arguments=False)
writer = ReplyWriter(protocol, inbound, reply_id, signer)
for events in stream.batches():
    send(writer.write(events))
```
"""

from ._fields import Fields, left_out, translate, with_twins
from ._plain import is_plain
from ._replies import EPOCH, http_status, model_entry, model_page
from ._rules import NO_THREADS, Rules, origin
from ._signing import StateSigner
from ._stored import StoredTurn, response_records
from ._writer import ReplyWriter

__all__ = [
    "EPOCH",
    "NO_THREADS",
    "Fields",
    "ReplyWriter",
    "Rules",
    "StateSigner",
    "StoredTurn",
    "http_status",
    "is_plain",
    "left_out",
    "model_entry",
    "model_page",
    "origin",
    "response_records",
    "translate",
    "with_twins",
]
