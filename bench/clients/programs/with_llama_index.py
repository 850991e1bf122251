import os

from each import QUESTIONS, each, weather
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.workflow import Context
from llama_index.llms.openai_like import OpenAILike, OpenAILikeResponses


async def converse(way, model, stream, id_):
    api, resends = way
    options = {"model": model, "api_base": os.environ["OPENAI_BASE_URL"], "context_window": 8000}
    options |= {"is_function_calling_model": True, "default_headers": {"X-Conversation-Id": id_}}
    if api == "chat":
        llm = OpenAILike(is_chat_model=True, **options)
    else:
        llm = OpenAILikeResponses(store=True, **options)
    agent = FunctionAgent(llm=llm, tools=[weather], streaming=stream)
    context = Context(agent) if resends else None
    for question in QUESTIONS:
        answer = await agent.run(question, ctx=context)
    return str(answer)


each(converse, [(api, resends) for api in ("chat", "responses") for resends in (False, True)])
