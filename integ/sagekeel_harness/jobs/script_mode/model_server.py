"""Serves an inference script's model_fn, input_fn, predict_fn and output_fn, or its transform_fn.

The defaults are those of AWS's scikit-learn image: CSV, JSON and NPY, to and from NumPy arrays.
"""

import csv
import importlib
import io
import json
import os
import sys
import traceback
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer
from typing import Any

CSV = "text/csv"
JSON = "application/json"
NPY = "application/x-npy"


def default_input_fn(body: Any, content_type: str) -> Any:
    numpy = importlib.import_module("numpy")
    if content_type == NPY:
        return numpy.load(io.BytesIO(body))
    if content_type == JSON:
        return numpy.array(json.loads(body), dtype="float32")
    if content_type == CSV:
        # As in AWS's images, a single row becomes a vector and not a matrix.
        return numpy.array(list(csv.reader(io.StringIO(body))), dtype="float32").squeeze()
    raise ValueError(f"The content type {content_type} needs an input_fn.")


def default_predict_fn(data: Any, model: Any) -> Any:
    return model.predict(data)


def default_output_fn(prediction: Any, accept: str) -> Any:
    numpy = importlib.import_module("numpy")
    array = numpy.asarray(prediction)
    if accept == JSON:
        return json.dumps(array.tolist())
    if accept == CSV:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(array.reshape(len(array), -1))
        return text.getvalue()
    if accept == NPY:
        binary = io.BytesIO()
        numpy.save(binary, array)
        return binary.getvalue()
    raise ValueError(f"The accepted type {accept} needs an output_fn.")


class Model:
    def __init__(self, script: Any) -> None:
        self.script = script
        self.loaded = script.model_fn("/opt/ml/model")

    def answer(self, body: Any, content_type: str, accept: str) -> bytes:
        if content_type in (CSV, JSON):
            body = body.decode()
        if hasattr(self.script, "transform_fn"):
            result = self.script.transform_fn(self.loaded, body, content_type, accept)
        else:
            data = getattr(self.script, "input_fn", default_input_fn)(body, content_type)
            prediction = getattr(self.script, "predict_fn", default_predict_fn)(data, self.loaded)
            result = getattr(self.script, "output_fn", default_output_fn)(prediction, accept)
        if isinstance(result, tuple):  # The body, and its content type.
            result = result[0]
        if hasattr(result, "get_data"):  # A Flask response.
            result = result.get_data()
        return result.encode() if isinstance(result, str) else bytes(result)


class Handler(BaseHTTPRequestHandler):
    model: Model

    def do_GET(self) -> None:
        self.reply(HTTPStatus.OK if self.path == "/ping" else HTTPStatus.NOT_FOUND, b"")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        accept = self.headers.get("Accept", "*/*")
        if accept == "*/*":
            accept = os.environ.get("SAGEMAKER_DEFAULT_INVOCATIONS_ACCEPT", JSON)
        try:
            answer = self.model.answer(body, self.headers.get("Content-Type", JSON), accept)
        except Exception as error:  # noqa: BLE001  The script may raise anything.
            traceback.print_exc()
            self.reply(HTTPStatus.INTERNAL_SERVER_ERROR, repr(error).encode())
        else:
            self.reply(HTTPStatus.OK, answer)

    def reply(self, status: HTTPStatus, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    sys.path[0] = str(Path.cwd())
    program = os.environ.get("SAGEMAKER_PROGRAM") or "inference.py"
    Handler.model = Model(importlib.import_module(program.removesuffix(".py").replace("/", ".")))
    address = os.environ.get("SAGEKEEL_BIND_TO_ADDRESS", "")
    port = int(os.environ.get("SAGEMAKER_BIND_TO_PORT", "8080"))
    TCPServer.allow_reuse_address = True
    TCPServer((address, port), Handler).serve_forever()


if __name__ == "__main__":
    main()
