"""Short ways to write Responses items, and a check against the SDK's types."""


def call(id_):
    function = {"name": "look_up", "arguments": '{"q": 1}'}
    return {"type": "function_call", "call_id": id_, **function}


def result(id_, text="result"):
    return {"type": "function_call_output", "call_id": id_, "output": text}


def reasoning(id_):
    return {"type": "reasoning", "id": id_, "summary": [], "encrypted_content": f"sealed {id_}"}


def typed(kind, raw_response):
    """The SDK builds its objects without checking them; this checks."""
    return kind.model_validate_json(raw_response.content)
