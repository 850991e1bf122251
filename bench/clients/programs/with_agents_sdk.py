from agents import Agent, OpenAIConversationsSession, Runner, function_tool, set_tracing_disabled
from each import QUESTIONS, each, weather

set_tracing_disabled(True)


async def converse(way, model, stream, id_):
    agent = Agent("Guide", instructions="Be brief.", model=model, tools=[function_tool(weather)])
    state = {"conversation_id": id_, "session": OpenAIConversationsSession()}
    earlier = []
    for question in QUESTIONS:
        given = [*earlier, {"role": "user", "content": question}]
        options = {way: state[way]} if way in state else {}
        if stream:
            result = Runner.run_streamed(agent, given, **options)
            _ = [event async for event in result.stream_events()]
        else:
            result = await Runner.run(agent, given, **options)
        state["previous_response_id"] = result.last_response_id
        earlier = result.to_input_list() if way == "resent" else []
    return result.final_output


each(converse, ["resent", "conversation_id", "previous_response_id", "session"])
