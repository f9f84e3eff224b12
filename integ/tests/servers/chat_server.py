"""One OpenAI-style chat model, on each of the HTTP stacks that Python model servers use.

    python chat_server.py STACK PORT FOLDER

It answers any POST with `max_tokens` words. The prompt "fail" raises, and the prompt "wait" works
until FOLDER/go exists. FOLDER/journal gets a line as the work on each prompt begins and ends.
"""

import asyncio
import json
import sys
import time
from contextlib import aclosing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from pathlib import Path

lazy import uvicorn
lazy from aiohttp import web
lazy from starlette.applications import Starlette
lazy from starlette.responses import Response, StreamingResponse
lazy from starlette.routing import Route

STACK = sys.argv[1]
PORT = int(sys.argv[2])
FOLDER = Path(sys.argv[3])
SECONDS_A_WORD = 0.002
MODELS = json.dumps({"object": "list", "data": [{"id": "chat", "object": "model"}]})


@contextmanager
def journalled(prompt):
    with (FOLDER / "journal").open("a", buffering=1) as journal:
        print("began", prompt, file=journal)
        try:
            yield
        finally:
            print("ended", prompt, file=journal)


def work(request):
    """Each step is a piece of the answer, which may be empty, and takes SECONDS_A_WORD."""
    prompt = request["messages"][0]["content"]
    words = request["max_tokens"]
    with journalled(prompt):
        if prompt == "fail":
            raise RuntimeError("The model failed.")
        while prompt == "wait" and not (FOLDER / "go").exists():
            yield ""
        for _ in range(words):
            yield event({"delta": {"content": "word "}}) if request.get("stream") else ""
    if request.get("stream"):
        yield event({"delta": {}, "finish_reason": "length"}) + "data: [DONE]\n\n"
    else:
        choice = {"message": {"content": "word " * words}, "finish_reason": "length"}
        yield json.dumps({"choices": [choice]})


def event(choice):
    return f"data: {json.dumps({'choices': [choice]})}\n\n"


async def pieces(request):
    for piece in work(request):
        if piece:
            yield piece.encode()
        await asyncio.sleep(SECONDS_A_WORD)


async def whole(request):
    return b"".join([piece async for piece in pieces(request)])


def serve_uvicorn():
    async def models(_):
        return Response(MODELS, media_type="application/json")

    async def chat(http):
        request = await http.json()
        if request.get("stream"):
            return StreamingResponse(pieces(request), media_type="text/event-stream")
        return Response(await whole(request), media_type="application/json")

    routes = [Route("/{path:path}", models), Route("/{path:path}", chat, methods=["POST"])]
    uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=PORT, log_level="critical")


def serve_aiohttp():
    async def models(_):
        return web.json_response(text=MODELS)

    async def chat(http):
        request = await http.json()
        if not request.get("stream"):
            return web.json_response(body=await whole(request))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        async with aclosing(pieces(request)) as stream:
            async for piece in stream:
                await response.write(piece)
        return response

    app = web.Application()
    app.add_routes([web.get("/{path:.*}", models), web.post("/{path:.*}", chat)])
    web.run_app(app, host="127.0.0.1", port=PORT, print=None)


class BlockingHandler(BaseHTTPRequestHandler):
    """It speaks HTTP/1.0, so an answer has no length and ends when the connection closes."""

    def do_GET(self):
        self.begin("application/json")
        self.wfile.write(MODELS.encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if request.get("stream"):
            self.begin("text/event-stream")
        for piece in work(request):
            if piece and not request.get("stream"):
                self.begin("application/json")
            if piece:
                self.wfile.write(piece.encode())
            time.sleep(SECONDS_A_WORD)

    def begin(self, content_type):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()


match STACK:
    case "uvicorn":
        serve_uvicorn()
    case "aiohttp":
        serve_aiohttp()
    case "blocking":
        ThreadingHTTPServer(("127.0.0.1", PORT), BlockingHandler).serve_forever()
    case "one-worker":
        HTTPServer(("127.0.0.1", PORT), BlockingHandler).serve_forever()
