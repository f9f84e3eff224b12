# /// script
# dependencies = ["aiohttp", "huggingface_hub", "onnxruntime", "tokenizers<1"]
# ///
"""A small embedding model on the CPU, to try `sagekeel size` on. Start it with `uv run`."""

import asyncio

from aiohttp import web
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession, SessionOptions
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"

tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
options = SessionOptions()
options.intra_op_num_threads = 1  # A core for each request.
model = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)


def embed(text: str) -> list[float]:
    tokens = tokenizer.encode(text)
    inputs = {
        "input_ids": tokens.ids,
        "attention_mask": tokens.attention_mask,
        "token_type_ids": tokens.type_ids,
    }
    (states,) = model.run(None, {name: [values] for name, values in inputs.items()})
    return list(states[0, : sum(tokens.attention_mask)].mean(axis=0).tolist())


async def invoke(request: web.Request) -> web.Response:
    return web.json_response(await asyncio.to_thread(embed, (await request.json())["inputs"]))


async def ping(request: web.Request) -> web.Response:
    return web.Response()


app = web.Application()
app.add_routes([web.post("/invocations", invoke), web.get("/ping", ping)])
web.run_app(app, host="127.0.0.1", port=8080)
