import OpenAI from "openai";

import { QUESTIONS, each } from "./each.mjs";

const client = new OpenAI();
const weather = { name: "weather", parameters: { type: "object", properties: {} } };

async function runTools(model, stream, id, content) {
  const tools = [{ type: "function", function: { ...weather, function: () => "sunny" } }];
  const body = { model, stream, tools, messages: [{ role: "user", content }] };
  return client.chat.completions.runTools(body, { headers: { "X-Conversation-Id": id } }).finalContent();
}

async function responses(model, stream, conversation, content) {
  const body = { model, conversation, tools: [{ type: "function", ...weather }] };
  const ask = (input) =>
    stream
      ? client.responses.stream({ ...body, input }).finalResponse()
      : client.responses.create({ ...body, input });
  const { call_id } = (await ask(content)).output.at(-1);
  const reply = await ask([{ type: "function_call_output", call_id, output: "sunny" }]);
  return reply.output.at(-1).content[0].text;
}

async function converse(way, ...setting) {
  const ask = { runTools, responses }[way];
  await ask(...setting, QUESTIONS[0]);
  return ask(...setting, QUESTIONS[1]);
}

await each(converse, ["runTools", "responses"]);
