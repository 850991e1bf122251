"""The stand-in provider's audio, image and moderation routes, which refuse what OpenAI's do."""

import asyncio
import hashlib
import io
import json
import wave

from aiohttp import web

from tests.support.provider import Plan, Provider, Received, send_stream

AUDIO = bytes(range(256)) * 40
PICTURE = "aW1hZ2U="
SECONDS = 7
HEARD = {"type": "tokens", "input_tokens": 110, "output_tokens": 20, "total_tokens": 130}
HEARD["input_token_details"] = {"audio_tokens": 100, "text_tokens": 10}
SPOKEN = {"input_tokens": 5, "output_tokens": 100, "total_tokens": 105}
DRAWN = {"input_tokens": 50, "output_tokens": 1000, "total_tokens": 1050}
DRAWN["input_tokens_details"] = {"text_tokens": 10, "image_tokens": 40}


def recording(seconds, rate=8000):
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(int(2 * rate * seconds)))
    return "talk.wav", content.getvalue(), "audio/wav"


class MediaProvider(Provider):
    async def _handle(self, request):
        route = request.path.partition("/v1/")[2]
        if route not in _ROUTES:
            return await super()._handle(request)
        answer, required = _ROUTES[route]
        body = await (_form(request) if "form" in request.content_type else request.json())
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.received.append(received := Received(request.path_qs, headers, body))
        if missing := [name for name in required if name not in body]:
            self.refused.append(f"{route} needs {missing}")
            return web.json_response({"error": {"message": self.refused[-1]}}, status=400)
        plan = self.plans.popleft() if self.plans else Plan()
        if plan.body is not None or plan.status != 200:
            return web.json_response(plan.body or {"error": {"message": "No."}}, status=plan.status)
        kind, reply = answer(route, body)
        if isinstance(reply, dict):
            return web.json_response(reply if plan.usage else reply | {"usage": None})
        try:
            return await send_stream(request, plan.stream or reply, {"content-type": kind})
        except (asyncio.CancelledError, ConnectionError):
            received.left = True
            raise


async def _form(request):
    """A file is its name, its type and its hash."""
    fields = {}
    async for part in await request.multipart():
        if part.filename is None:
            value = await part.text()
        else:
            digest = hashlib.sha256()
            while chunk := await part.read_chunk(2**16):
                digest.update(chunk)
            value = part.filename, part.headers["content-type"], digest.hexdigest()
        if part.name.endswith("[]"):
            fields.setdefault(part.name, []).append(value)
        else:
            fields[part.name] = value
    return fields


def _transcript(route, body):
    is_whisper, form = "whisper" in body["model"], body.get("response_format", "json")
    if form in ("text", "srt", "vtt"):
        return "text/plain; charset=utf-8", ["héllo there\n".encode()]
    if body.get("stream") == "true" and not is_whisper:
        deltas = [{"type": "transcript.text.delta", "delta": text} for text in ("héllo", " there")]
        done = {"type": "transcript.text.done", "text": "héllo there", "usage": HEARD}
        return "text/event-stream", [*deltas, done, b"data: [DONE]\n\n"]
    reply = {"text": "héllo there"}
    if route == "audio/transcriptions":
        reply["usage"] = {"type": "duration", "seconds": SECONDS} if is_whisper else HEARD
    return "", reply | ({"duration": 6.5, "language": "english"} if form == "verbose_json" else {})


def _speech(route, body):
    if body.get("stream_format") != "sse":
        return "audio/mpeg", [AUDIO[:100], AUDIO[100:]]
    done = {"type": "speech.audio.done", "usage": SPOKEN}
    return "text/event-stream", [{"type": "speech.audio.delta", "audio": "YQ=="}, done]


def _images(route, body):
    count, kind = int(body.get("n") or 1), "image_edit" if "edits" in route else "image_generation"
    if json.dumps(body.get("stream")) in ("true", '"true"'):
        partial = {"type": f"{kind}.partial_image", "b64_json": "cA==", "partial_image_index": 0}
        done = {"type": f"{kind}.completed", "b64_json": PICTURE, "usage": DRAWN}
        return "text/event-stream", [partial, done] * count
    reply = {"created": 1, "data": [{"b64_json": PICTURE}] * count}
    return "", reply | ({"usage": DRAWN} if body["model"].startswith("gpt") else {})


def _moderation(route, body):
    return "", {"id": "modr-1", "model": body["model"], "results": [{"flagged": False}]}


_ROUTES = {
    "audio/transcriptions": (_transcript, ["model", "file"]),
    "audio/translations": (_transcript, ["model", "file"]),
    "audio/speech": (_speech, ["model", "input", "voice"]),
    "images/generations": (_images, ["model", "prompt"]),
    "images/edits": (_images, ["model", "prompt"]),
    "moderations": (_moderation, ["input"]),
}
