from each import QUESTIONS, each, weather
from pydantic_ai import Agent


async def converse(way, model, stream, id_):
    api, resends = way
    settings = {"extra_headers": {"X-Conversation-Id": id_}}
    agent = Agent(f"{api}:{model}", tools=[weather], model_settings=settings)
    earlier = []
    for question in QUESTIONS:
        if stream:
            async with agent.run_stream(question, message_history=earlier) as result:
                answer = await result.get_output()
        else:
            result = await agent.run(question, message_history=earlier)
            answer = result.output
        earlier = result.all_messages() if resends else []
    return answer


APIS = ("openai-chat", "openai-responses", "anthropic")
each(converse, [(api, resends) for api in APIS for resends in (False, True)])
