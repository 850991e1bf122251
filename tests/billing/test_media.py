"""Audio, images and moderation through OpenAI's SDK, at the catalogue's prices."""

import hashlib
import json
import re
import threading
from pathlib import Path

import httpx
import openai
import pytest

from tests.support.media import AUDIO, PICTURE, SECONDS, MediaProvider, recording
from tests.support.provider import DROP, Plan
from tests.support.servers import Gateway, eventually
from tests.support.tenant import Tenant, base_config

WHISPER_PER_S = 100_000
HEARD_NANO = 100 * 6000 + 10 * 2500 + 20 * 10_000
DRAWN_NANO = 10 * 5000 + 40 * 10_000 + 1000 * 40_000
SPEECH = {"voice": "alloy", "input": "안녕, world"}


def billed(tenant):
    call = tenant.last_call()
    return call["kind"], call["cost_nano_usd"], call["estimated"]


def test_a_transcription_goes_up_whole_and_is_billed_by_the_second(shop):
    tenant, (_, content, kind) = shop.tenant(markup_percent=50), recording(3)
    reply = tenant.sdk.audio.transcriptions.create(
        model="whisper-1",
        file=("회의 1.wav", content, kind),
        prompt="é\r\n--x",
        response_format="verbose_json",
        timestamp_granularities=["word", "segment"],
    )
    assert shop.provider.last.body == {
        "model": "whisper-1",
        "file": ("회의 1.wav", kind, hashlib.sha256(content).hexdigest()),
        "prompt": "é\r\n--x",
        "response_format": "verbose_json",
        "timestamp_granularities[]": ["word", "segment"],
    }
    assert (reply.text, reply.usage.seconds, reply.usage.cost) == ("héllo there", SECONDS, 0.00105)
    assert billed(tenant) == ("transcription", SECONDS * WHISPER_PER_S, False)
    assert (tenant.last_call()["audio_ms"], tenant.last_call()["prompt_tokens"]) == (7000, 0)


@pytest.mark.parametrize(
    ("model", "file", "nano"),
    [
        ("whisper-1", recording(2.5), 3 * WHISPER_PER_S),
        ("whisper-1", ("talk.webm", bytes(40_000)), 10 * WHISPER_PER_S),
        ("local-whisper", recording(6), 1_000_000),
        ("gpt-4o-transcribe", recording(10), 170 * 6000 + 5 * 10_000),
    ],
    ids=["by its header", "by its size", "configured", "by tokens"],
)
def test_plain_text_has_no_usage_so_the_recording_is_measured(shop, model, file, nano):
    tenant = shop.tenant()
    reply = tenant.sdk.audio.transcriptions.with_raw_response.create(
        model=model, file=file, response_format="text"
    )
    assert (reply.parse(), reply.headers["content-type"][:10]) == ("héllo there\n", "text/plain")
    assert billed(tenant) == ("transcription", pytest.approx(nano, abs=20_000), True)
    assert reply.headers["x-gateway-cost-usd"] == tenant.last_call()["cost_usd"]


@pytest.mark.filterwarnings("ignore:deprecated")  # by the SDK
def test_a_translation(shop):
    tenant = shop.tenant()
    create = tenant.sdk.audio.translations.create
    assert create(model="whisper-1", file=recording(2)).text == "héllo there"
    assert billed(tenant) == ("translation", 2 * WHISPER_PER_S, True)
    create(model="whisper-1", file=recording(2), response_format="verbose_json")
    assert billed(tenant) == ("translation", 6.5 * WHISPER_PER_S, False)


@pytest.mark.parametrize(
    ("model", "nano"), [("gpt-4o-transcribe", HEARD_NANO), ("whisper-1", SECONDS * WHISPER_PER_S)]
)
def test_a_streamed_transcription(shop, model, nano):
    tenant = shop.tenant(markup_percent=100)
    *deltas, done = tenant.sdk.audio.transcriptions.create(
        model=model, file=recording(1), stream=True
    )
    assert "".join(event.delta for event in deltas) == done.text == "héllo there"
    assert (done.type, done.usage.cost) == ("transcript.text.done", 2 * nano / 10**9)
    assert billed(tenant) == ("transcription", nano, False)


def test_speech_arrives_as_it_is_made(shop):
    tenant, rest = shop.tenant(markup_percent=100), threading.Event()
    shop.provider.then(Plan(stream=[AUDIO[:100], rest, AUDIO[100:]]))
    with tenant.sdk.audio.speech.with_streaming_response.create(model="tts-1", **SPEECH) as reply:
        chunks = reply.iter_bytes()
        first = next(chunks)
        assert tenant.as_admin("usage")["held_usd"] == "0.000270000"
        rest.set()
        assert first + b"".join(chunks) == AUDIO
    assert reply.headers["content-type"] == "audio/mpeg"
    assert reply.headers["x-gateway-cost-usd"] == "0.000270000"
    assert billed(tenant) == ("speech", 9 * 15_000, False)


def test_speech_that_is_priced_by_tokens(shop):
    tenant = shop.tenant()
    assert tenant.sdk.audio.speech.create(model="gpt-4o-mini-tts", **SPEECH).content == AUDIO
    assert billed(tenant) == ("speech", pytest.approx(13 * 12_000, abs=5000), True)
    reply = tenant.sdk.audio.speech.create(model="gpt-4o-mini-tts", stream_format="sse", **SPEECH)
    delta, done = map(json.loads, re.findall(r"data: (\{.*)", reply.text))
    assert (delta["audio"], done["usage"]["cost"]) == ("YQ==", 0.001203)
    assert billed(tenant) == ("speech", 5 * 600 + 100 * 12_000, False)


def test_speech_that_breaks_off_does_not_look_whole(shop):
    tenant = shop.tenant()
    shop.provider.then(Plan(stream=[AUDIO, DROP]))
    with pytest.raises(httpx.RemoteProtocolError):
        tenant.http.post("/v1/audio/speech", json=SPEECH | {"model": "tts-1"})
    assert tenant.last_call()["outcome"] == "broken"


def test_a_listener_who_leaves_stops_the_provider_and_pays(shop):
    tenant = shop.tenant()
    shop.provider.then(Plan(stream=[AUDIO, threading.Event()]))
    with tenant.sdk.audio.speech.with_streaming_response.create(model="tts-1", **SPEECH) as reply:
        next(reply.iter_bytes())
    eventually(lambda: shop.provider.last.left and tenant.ledger())
    assert (tenant.last_call()["outcome"], billed(tenant)[1]) == ("cancelled", 9 * 15_000)


def test_a_custom_voice_is_in_the_providers_storage(shop):
    tenant, body = shop.tenant(provider_ids=False), SPEECH | {"model": "tts-1"}
    assert tenant.http.post("/v1/audio/speech", json=body).status_code == 200
    refusal = tenant.http.post("/v1/audio/speech", json=body | {"voice": {"id": "voice_1"}})
    assert refusal.json()["error"]["code"] == "provider_id_refused"


def test_images(shop):
    tenant = shop.tenant(markup_percent=10)
    reply = tenant.sdk.images.generate(model="gpt-image-1", prompt="a cat")
    assert (reply.data[0].b64_json, reply.usage.cost) == (PICTURE, 0.044495)
    assert billed(tenant) == ("image", DRAWN_NANO, False)
    tenant.sdk.images.generate(model="painter", prompt="a cat", n=3)
    assert billed(tenant) == ("image", 120_000_000, False)
    shop.provider.then(Plan(usage=False))
    tenant.sdk.images.generate(model="gpt-image-1", prompt="cat", size="1024x1024", quality="low")
    assert billed(tenant) == ("image", 5000 + 272 * 40_000, True)


def test_an_edit_takes_several_files_and_streams(shop):
    tenant, files = shop.tenant(), [("a.png", b"A", "image/png"), ("b.png", b"B", "image/png")]
    events = list(
        tenant.sdk.images.edit(model="gpt-image-1", prompt="join", image=files, stream=True, n=2)
    )
    assert [event.type[11:] for event in events] == ["partial_image", "completed"] * 2
    assert [name for name, _, _ in shop.provider.last.body["image[]"]] == ["a.png", "b.png"]
    assert billed(tenant) == ("image_edit", 2 * DRAWN_NANO, False)


def test_an_image_that_a_stream_refuses_is_not_billed_as_drawn(shop):
    tenant = shop.tenant()
    shop.provider.then(Plan(stream=[{"type": "error", "error": {"message": "Overloaded."}}]))
    with pytest.raises(openai.APIError, match="Overloaded"):
        list(tenant.sdk.images.generate(model="painter", prompt="cat", stream=True))
    assert billed(tenant)[1] == 0


def test_a_retry_of_an_upload_is_billed_once(shop):
    tenant = shop.tenant()
    for seconds in (1, 1, 2):
        tenant.sdk.audio.transcriptions.create(
            model="whisper-1", file=recording(seconds), extra_headers={"Idempotency-Key": "k"}
        )
    assert len(shop.provider.received) == len(tenant.ledger()) == 2


def test_an_upload_goes_again_to_a_fallback(shop):
    shop.provider.then(Plan(status=503))
    shop.tenant().sdk.audio.transcriptions.create(model="backed-whisper", file=recording(20))
    first, second = shop.provider.received
    assert (first.body["file"], second.body["model"]) == (second.body["file"], "whisper-1")


def test_moderation_is_free_even_with_no_credit(shop):
    tenant = shop.tenant(prepaid=True)
    assert tenant.sdk.moderations.create(input=["a", "b"]).results[0].flagged is False
    assert billed(tenant) == ("moderation", 0, False)
    assert not tenant.last_call()["unpriced"]


CALLS = {
    "transcription": lambda sdk, m: sdk.audio.transcriptions.create(model=m, file=recording(9)),
    "speech": lambda sdk, m: sdk.audio.speech.create(model=m, **SPEECH),
    "image": lambda sdk, m: sdk.images.generate(model=m, prompt="a cat"),
}


@pytest.mark.parametrize(
    ("kind", "model"), [("transcription", "whisper-1"), ("speech", "tts-1"), ("image", "painter")]
)
def test_each_is_held_first_and_unknown_is_not_free(shop, kind, model):
    poor, unlimited = shop.tenant(limits={"usd_total": "0.0001"}), shop.tenant()
    with pytest.raises(openai.RateLimitError, match="cannot pay"):
        CALLS[kind](poor.sdk, model)
    by_another_unit = "tts-1" if kind != "speech" else "painter"
    for unknown in ("nameless", by_another_unit):
        with pytest.raises(openai.PermissionDeniedError, match="no known price"):
            CALLS[kind](poor.sdk, unknown)
    assert shop.provider.received == []
    CALLS[kind](unlimited.sdk, "nameless")
    assert unlimited.counters()["unpriced_requests"] == 1


def test_a_chat_is_not_free_on_a_model_priced_by_the_minute(shop):
    reply = shop.tenant(limits={"usd_total": 1}).post("U", model="local-whisper")
    assert reply.json()["error"]["code"] == "model_not_priced"


FORM = {"content-type": "multipart/form-data; boundary=x"}
PART = b'--x\r\nContent-Disposition: form-data; name="model"\r\n\r\n'


@pytest.mark.parametrize(
    ("path", "sent", "named"),
    [
        ("audio/transcriptions", {"json": {"model": "whisper-1"}}, "file"),
        ("audio/transcriptions", {"files": {"file": recording(1)}}, "model"),
        ("audio/transcriptions", {"files": {"file": b""}, "data": {"model": "m"}}, "file"),
        ("audio/transcriptions", {"content": PART + b"cut sho", "headers": FORM}, "valid form"),
        ("audio/translations", {"content": PART + b"\xff\r\n--x--", "headers": FORM}, "UTF-8"),
        (
            "images/edits",
            {"content": b"a", "headers": {"content-type": "multipart/form-data"}},
            "form",
        ),
        ("images/edits", {"files": [("image[]", b"a")] * 33}, "32 files"),
        ("images/generations", {"json": {"model": "m", "prompt": "a", "n": 1.5}}, "n:"),
        ("images/generations", {"json": {"model": "m", "prompt": "a", "stream": 2}}, "stream"),
        ("audio/speech", {"json": {"model": "m", "input": ["a"]}}, "input"),
        ("audio/speech", {"json": {"model": "m", "input": "a", "speed": "fast"}}, "speed"),
        ("moderations", {"json": {}}, "input"),
    ],
)
def test_bad_requests_are_named(shop, path, sent, named):
    reply = shop.tenant().http.post(f"/v1/{path}", **sent)
    assert (reply.status_code, shop.provider.received) == (400, [])
    assert named in reply.json()["error"]["message"]


def test_large_files_pass_in_bounded_memory(stack, tmp_path, own_redis):
    provider = stack.enter_context(MediaProvider())
    config = base_config(own_redis.url, provider) | {"server": {"max_upload_mb": 61}}
    gateway = stack.enter_context(Gateway(tmp_path, config))
    tenant, status = Tenant(gateway, own_redis.client), Path(f"/proc/{gateway.process.pid}/status")

    def peak_mb_after(size_mb):
        content = bytes(size_mb * 2**20)
        tenant.sdk.audio.transcriptions.create(model="m", file=("a.mp3", content))
        assert provider.last.body["file"][2] == hashlib.sha256(content).hexdigest()
        provider.then(Plan(stream=[bytes(2**20)] * size_mb))
        assert tenant.sdk.audio.speech.create(model="m", **SPEECH).content == content
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024

    small = peak_mb_after(1)
    assert peak_mb_after(60) - small < 20
    too_large = tenant.http.post("/v1/audio/transcriptions", files={"file": bytes(62 * 2**20)})
    assert too_large.status_code == 413
