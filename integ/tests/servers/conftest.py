"""Real model servers, and the OpenAI SDK pointed at a pod in front of one."""

import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import gguf
import numpy as np
import openai
import pytest

from sagekeel import RequestLimits
from sagekeel_harness.pods import Call, wait_until
from sagekeel_harness.ports import reserved_port

CONTEXT = 32768


def write_tiny_llama(path):
    """One layer of random weights. It writes nonsense, but llama.cpp serves it like any model."""
    width = 32
    words = [f"▁w{number}" for number in range(61)]
    vocabulary = {
        "<unk>": gguf.TokenType.UNKNOWN,
        "<s>": gguf.TokenType.CONTROL,
        "</s>": gguf.TokenType.CONTROL,
        **{f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)},
        **dict.fromkeys(words, gguf.TokenType.NORMAL),
    }
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(vocabulary))
    writer.add_token_types(list(vocabulary.values()))
    writer.add_token_scores([0.0] * len(vocabulary))
    writer.add_chat_template("{% for message in messages %}{{ message.content }}{% endfor %}")

    random = np.random.default_rng(0)
    # Every token shares one large component, which the output turns into a preference for words.
    # So it never writes a lone byte, which would not be UTF-8.
    embedding = random.normal(0, 0.1, (len(vocabulary), width))
    embedding[:, 0] = 10
    output = np.zeros((len(vocabulary), width))
    output[-len(words) :, 0] = 10
    tensors = {"token_embd": embedding, "output": output}
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        tensors[name] = np.ones(width)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}"] = random.normal(0, 0.02, (width, width))
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    folder: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def is_healthy(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            call = Call(self.port, "GET", "/health")
            return bool(call.body) and call.status == 200
        except ConnectionError:
            return False

    @contextmanager
    def frozen(self):
        """Requests pile up meanwhile, whatever the server."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def journal(self):
        """Only chat_server.py keeps one."""
        return (self.folder / "journal").read_text().splitlines()

    def peak(self):
        return max(accumulate(1 if line.startswith("began") else -1 for line in self.journal()))

    def let_go(self):
        (self.folder / "go").touch()


def command_for(stack, port, folder):
    if stack != "llama.cpp":
        return [
            sys.executable,
            Path(__file__).with_name("chat_server.py"),
            stack,
            str(port),
            folder,
        ]
    assert shutil.which("llama-server"), "llama-server is not on PATH. Run scripts/setup.sh."
    write_tiny_llama(folder / "tiny.gguf")
    options = f"--port {port} --parallel 2 --ctx-size {2 * CONTEXT} --threads 1 --poll 0"
    return ["llama-server", "--model", folder / "tiny.gguf", *options.split()]


@pytest.fixture(scope="session")
def running_server(tmp_path_factory):
    """Gives the server of a stack, which starts at its first use."""
    servers = {}
    with ExitStack() as cleanup:

        def running(stack):
            if stack in servers and servers[stack].process.poll() is None:
                return servers[stack]
            folder = tmp_path_factory.mktemp("server")
            port = cleanup.enter_context(reserved_port())
            log = cleanup.enter_context((folder / "log").open("w"))
            process = subprocess.Popen(command_for(stack, port, folder), stdout=log, stderr=log)
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            servers[stack] = Server(process, port, folder)
            wait_until(servers[stack].is_healthy, f"{stack} to start", timeout=120)
            return servers[stack]

        yield running


@pytest.fixture(params=["llama.cpp", "uvicorn", "aiohttp", "blocking"])
def server(request, running_server):
    server = running_server(request.param)
    (server.folder / "go").unlink(missing_ok=True)
    (server.folder / "journal").write_text("")
    yield server
    server.let_go()

    def is_idle():
        lines = server.journal()
        return 2 * sum(line.startswith("ended") for line in lines) == len(lines)

    if server.process.poll() is None:
        wait_until(is_idle, "the server's work to end")


class Chat:
    """A pod, and a user of the OpenAI SDK who calls it."""

    def __init__(self, pod, client):
        self.pod = pod
        self.client = client

    def begin(self, prompt="Hi", words=8, *, stream):
        return self.client.chat.completions.create(
            model="chat",
            messages=[{"role": "user", "content": prompt}],
            max_tokens=words,
            stream=stream,
        )

    def ask(self, prompt="Hi", *, stream):
        """The number of words in the answer, and why it ended."""
        answer = self.begin(prompt, stream=stream)
        if not stream:
            [choice] = answer.choices
            return len(choice.message.content.split()), choice.finish_reason
        choices = [choice for chunk in answer for choice in chunk.choices]
        text = "".join(choice.delta.content or "" for choice in choices)
        return len(text.split()), choices[-1].finish_reason


@pytest.fixture
def start_chat(start_pod, server):
    with ExitStack() as cleanup:

        def start(*limits, **options):
            pod = start_pod(RequestLimits(*limits), server.url, health_path="/health", **options)
            client = openai.OpenAI(
                base_url=f"{pod.url}/v1", api_key="none", max_retries=0, timeout=120
            )
            return Chat(pod, cleanup.enter_context(client))

        yield start
