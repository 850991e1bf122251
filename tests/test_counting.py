"""Token counts, with and without tiktoken's vocabulary."""

import socket

import pytest

from gateway.core.counting import count_message
from tests.support.tenant import Tenant, U, calls, words


@pytest.mark.parametrize(
    ("content", "least", "most"),
    [
        (words(3000), 3004, 3004),
        ("<|endoftext|>", 8, 14),
        ("a" * 1_000_000, 100_000, 260_000),
        (" " * 1_000_000, 5000, 100_000),
        (
            [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 2**20}}],
            85,
            2000,
        ),
        (
            [{"type": "input_audio", "input_audio": {"data": "A" * 2**20, "format": "mp3"}}],
            250,
            8100,
        ),
        ([{"type": "file", "file": {"file_data": "A" * 2**20}}], 250, 8100),
    ],
    ids=["words", "special", "letters", "spaces", "image", "audio", "file"],
)
def test_counts(tenant, content, least, most):
    tenant.chat(U(content))
    assert least <= tenant.messages()[0]["tokens"] <= most


def test_names_and_tool_calls_count():
    assert count_message(U("abc") | {"name": "ann"}, len) == 4 + 3 + 1 + 3
    assert count_message(calls("x"), len) == 4 + len("look_up") + len('{"q": 1}')


def test_the_model_chooses_the_encoding(tenant):
    for model in ("gpt-4", "gpt-4o", "gpt-6-sol", "m"):
        tenant.chat("안녕하세요, 반갑습니다", model=model)
    older, *newer = [message["tokens"] for message in tenant.messages()[::2]]
    assert len(set(newer)) == 1
    assert older > newer[0]


def test_a_hanging_download_leaves_an_estimate(new_gateway, own_redis, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:  # accepts, and never answers
        proxy = f"http://127.0.0.1:{silent.getsockname()[1]}"
        gateway = new_gateway(env={"TIKTOKEN_CACHE_DIR": tmp_path / "none", "HTTPS_PROXY": proxy})
        assert gateway.admin.get("/readyz").json()["tokenizer"] == "estimate"
        assert "trimmed by an estimate" in gateway.log
        tenant = Tenant(gateway, own_redis.client)
        tenant.chat("가" * 10 + "a" * 10)
        assert tenant.messages()[0]["tokens"] == 4 + 17 + 4
        assert gateway.stop() == 0
