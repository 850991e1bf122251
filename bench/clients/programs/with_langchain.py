from functools import reduce
from operator import add

from each import QUESTIONS, each, weather
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI


async def converse(way, model, stream, id_):
    named = {"default_headers": {"X-Conversation-Id": id_}}
    options = {
        "chat": named,
        "responses": named | {"use_responses_api": True},
        "previous_response_id": {"use_previous_response_id": True},
    }[way]
    bound, messages = ChatOpenAI(model=model, **options).bind_tools([weather]), []

    def ask(message):
        messages.append(message)
        messages.append(reduce(add, bound.stream(messages)) if stream else bound.invoke(messages))
        return messages[-1]

    for question in QUESTIONS:
        (call,) = ask(("user", question)).tool_calls
        reply = ask(ToolMessage(weather(**call["args"]), tool_call_id=call["id"]))
    return reply.text


each(converse, ["chat", "responses", "previous_response_id"])
