"""A web chat that forwards `stream.sse()` to the browser. It needs starlette and uvicorn.

python web_chat.py anthropic/claude-sonnet-5-6 8000
"""

import sys

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

import deltaic

PAGE = """<!doctype html>
<title>Chat</title>
<div id="log" style="white-space: pre-wrap"></div>
<form><input name="text" size="60" autofocus required> <button>Send</button></form>
<script>
const messages = [];
const say = (text) => log.appendChild(document.createElement("p")).appendChild(new Text(text));
document.forms[0].onsubmit = async (submit) => {
  submit.preventDefault();
  const question = { role: "user", content: submit.target.text.value };
  submit.target.reset();
  say("> " + question.content);
  const answer = say("");
  let rest = "", ending = null;
  try {
    const reply = await fetch("/chat", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify([...messages, question]),
    });
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let read; !(read = await reader.read()).done; ) {
      const lines = (rest + read.value).split("\\n");
      rest = lines.pop();
      for (const line of lines.filter((each) => each.startsWith("data: "))) {
        const event = JSON.parse(line.slice(6));
        if (event.channel === "text") answer.appendData(event.text);
        if (event.event_type === "finish") ending = event;
      }
    }
  } finally {
    if (ending) messages.push(question, ending.response.message);
    else answer.appendData(" [This answer is not whole.]");
  }
};
</script>
"""


def make_app(model: str) -> Starlette:
    client = deltaic.AsyncClient()

    async def page(request: Request) -> Response:
        return HTMLResponse(PAGE)

    async def chat(request: Request) -> Response:
        # Another site's page cannot send this type, so it cannot spend your tokens.
        if request.headers.get("content-type") != "application/json":
            return PlainTextResponse("Send application/json.", 415)
        try:
            stream = client.stream(model, await request.json())
        except (ValueError, deltaic.Refusal) as error:
            return PlainTextResponse(str(error), 400)
        return StreamingResponse(stream.sse(), media_type="text/event-stream")

    return Starlette(routes=[Route("/", page), Route("/chat", chat, methods=["POST"])])


if __name__ == "__main__":
    uvicorn.run(make_app(sys.argv[1]), port=int(sys.argv[2]))
