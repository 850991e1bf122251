"""One reply in each of the three formats: whole, and as the events of a stream.

A reply is described once, as a chat message. Its `reasoning_content` is the model's thinking.
"""

import json

from tests.support.refusals import signature


def chunk(delta=None, finish=None, index=0, **fields):
    choice = {"index": index, "delta": delta or {}, "finish_reason": finish}
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return head | {"choices": [choice]} | fields


def usage_chunk(prompt, completion):
    return chunk(choices=[], usage=chat_usage(prompt, completion))


def chat_usage(prompt, completion, **details):
    totals = {"prompt_tokens": prompt, "completion_tokens": completion}
    return totals | {"total_tokens": prompt + completion} | details


def output_message(text, id_):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {
        "id": id_,
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }


def _pieces(text, size=20):
    return [text[i : i + size] for i in range(0, len(text), size)]


def _cache_details(use):
    return {"cached_tokens": use.cached, "cache_write_tokens": use.written.total()}


def completion(plan, message, use, written, body, number):
    finish = plan.stop or ("tool_calls" if message.get("tool_calls") else "stop")
    indexes, usage = range(body.get("n") or 1), plan.usage
    if usage is True:
        details = (
            {"prompt_tokens_details": _cache_details(use)} if use.cached or use.written else {}
        )
        usage = chat_usage(use.prompt, written, **details)
    choices = [{"index": i, "message": message, "finish_reason": finish} for i in indexes]
    reply = chunk(choices=choices, object="chat.completion", model=body["model"], **plan.extra)
    content = message.get("content") or ""
    deltas = [{k: v for k, v in message.items() if k not in ("content", "tool_calls")}]
    deltas += [
        {"content": c} for c in (_pieces(content) if isinstance(content, str) else [content])
    ]
    for at, call in enumerate(message.get("tool_calls") or ()):
        arguments = call["function"]["arguments"]
        opening = call | {"index": at, "function": call["function"] | {"arguments": arguments[:3]}}
        deltas += [{"tool_calls": [opening]}]
        deltas += [{"tool_calls": [{"index": at, "function": {"arguments": arguments[3:]}}]}]
    events = [chunk(delta, index=i, **plan.extra) for delta in deltas for i in indexes]
    events += [chunk(finish=finish, index=i) for i in indexes]
    if usage:
        reply["usage"] = usage
        if (body.get("stream_options") or {}).get("include_usage"):
            events.append(chunk(choices=[], usage=usage))
    return reply, [*events, b"data: [DONE]\n\n"]


def _items(message, body, number):
    items = []
    if thought := message.get("reasoning_content"):
        summary, sealed = [{"type": "summary_text", "text": thought}], f"by {body['model']}"
        items += [
            {
                "type": "reasoning",
                "id": f"rs_{number}",
                "summary": summary,
                "encrypted_content": sealed,
            }
        ]
    if message.get("content") is not None:
        items.append(output_message(message["content"], f"msg_{number}"))
    for at, call in enumerate(message.get("tool_calls") or ()):
        ids = {"id": f"fc_{number}_{at}", "call_id": call["id"]}
        items.append({"type": "function_call", **ids, **call["function"], "status": "completed"})
    return items


def response(plan, message, use, written, body, number):
    output, usage = plan.output or _items(message, body, number), plan.usage
    if usage is True:
        usage = {
            "input_tokens": use.prompt,
            "output_tokens": written,
            "total_tokens": use.prompt + written,
        }
        if use.cached or use.written:
            split = {f"ttl_{name}_tokens": use.written[name] for name in ("30m", "12h")}
            usage["input_tokens_details"] = _cache_details(use) | {
                "cache_write_tokens_details": split
            }
    reply = {"id": "resp_upstream", "object": "response", "created_at": 1, "model": "m"}
    begun = reply | {"status": "in_progress", "output": []}
    reply |= {"status": "completed", "output": output, "usage": usage} | plan.extra
    if plan.stop == "length":
        reply |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(output):
        at, is_call = {"output_index": index}, item["type"] == "function_call"
        empty = item | ({"arguments": ""} if is_call else {"content": []})
        events.append({"type": "response.output_item.added", **at, "item": empty})
        for part in item["content"] if item["type"] == "message" else []:
            here = at | {"item_id": item["id"], "content_index": 0}
            events.append(
                {"type": "response.content_part.added", **here, "part": part | {"text": ""}}
            )
            events.append(
                {
                    "type": "response.output_text.delta",
                    **here,
                    "delta": part["text"],
                    "logprobs": [],
                }
            )
        for piece in _pieces(item["arguments"]) if is_call else ():
            here = at | {"item_id": item.get("id"), "delta": piece}
            events.append({"type": "response.function_call_arguments.delta", **here})
        events.append({"type": "response.output_item.done", **at, "item": item})
    events.append({"type": f"response.{reply['status']}", "response": reply})
    return reply, [event | {"sequence_number": i} for i, event in enumerate(events)]


def anthropic_message(plan, message, use, written, body, number):
    blocks = []
    if thought := message.get("reasoning_content"):
        signed = signature(body, len(body["messages"]))
        blocks.append({"type": "thinking", "thinking": thought, "signature": signed})
    blocks += [{"type": "text", "text": message["content"]}] if message.get("content") else []
    for call in message.get("tool_calls") or ():
        name, given = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": given})
    usage = {
        "input_tokens": use.prompt - use.cached - use.written.total(),
        "cache_read_input_tokens": use.cached,
        "cache_creation_input_tokens": use.written.total(),
        "cache_creation": {f"ephemeral_{n}_input_tokens": use.written[n] for n in ("5m", "1h")},
        "output_tokens": written,
    }
    usage = usage if plan.usage is True else plan.usage
    reason = "max_tokens" if plan.stop else "tool_use" if message.get("tool_calls") else "end_turn"
    stop = {"stop_reason": reason, "stop_sequence": None}
    reply = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
    begun = reply | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": begun}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        texts = {name: block[name] for name in ("text", "thinking", "signature") if name in block}
        empty = block | dict.fromkeys(texts, "") | ({"input": {}} if "input" in block else {})
        deltas = [
            {"type": f"{name}_delta", name: piece}
            for name, text in texts.items()
            for piece in _pieces(text, 999 if name == "signature" else 20)
        ]
        for piece in ["", *_pieces(json.dumps(block["input"]))] if "input" in block else ():
            deltas.append({"type": "input_json_delta", "partial_json": piece})
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage["output_tokens"]}}
    ]
    return reply | {"content": blocks, "usage": usage} | stop, [*events, {"type": "message_stop"}]


BY_PATH = {"completions": completion, "responses": response, "messages": anthropic_message}
