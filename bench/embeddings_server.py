"""An OpenAI-compatible embeddings server on loopback, with small real models, for benchmarks.

    pip install aiohttp onnxruntime torch transformers
    python bench/embeddings_server.py 8082

It needs nothing of the gateway, so it can have a virtual environment of its own.
"""

import sys
from collections.abc import Callable
from functools import cache

import numpy as np
import onnxruntime
import torch
from aiohttp import web
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoTokenizer

MOST_TOKENS = 256


def encoder(name: str) -> Callable[[dict[str, np.ndarray]], np.ndarray]:
    if name.startswith("Xenova/"):  # these are published as ONNX
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(hf_hub_download(name, "onnx/model.onnx"), options)
        return lambda tokens: session.run(None, tokens)[0]
    model = AutoModel.from_pretrained(name)
    return lambda tokens: model(**{k: torch.tensor(v) for k, v in tokens.items()})[0].numpy()


@cache
def loaded(name: str) -> tuple[Callable, Callable]:
    return AutoTokenizer.from_pretrained(name), encoder(name)


@cache
def embed(name: str, text: str) -> tuple[list[float], int]:
    """The mean of its tokens' states, and how many there were."""
    tokenizer, encode = loaded(name)
    options = {"max_length": MOST_TOKENS, "truncation": True, "return_token_type_ids": True}
    with torch.no_grad():
        states = encode(dict(tokenizer(text, return_tensors="np", **options)))[0]
    vector = states.mean(axis=0)
    return (vector / np.linalg.norm(vector)).tolist(), len(states)


async def embeddings(request: web.Request) -> web.Response:
    body = await request.json()
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    vectors, sizes = zip(*(embed(body["model"], text) for text in texts), strict=True)
    data = [{"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(vectors)]
    usage = {"prompt_tokens": sum(sizes), "total_tokens": sum(sizes)}
    return web.json_response({"object": "list", "data": data, "usage": usage})


if __name__ == "__main__":
    torch.set_num_threads(1)
    app = web.Application()
    app.router.add_post("/v1/embeddings", embeddings)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
