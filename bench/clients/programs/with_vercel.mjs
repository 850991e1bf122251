import { createAnthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

import { QUESTIONS, each } from "./each.mjs";

const anthropic = createAnthropic({ baseURL: process.env.OPENAI_BASE_URL });
const weather = tool({ inputSchema: z.object({ city: z.string() }), execute: () => "sunny" });

async function converse(way, model, stream, id) {
  const headers = { "X-Conversation-Id": id };
  const options = {
    conversation: { model: openai(model), providerOptions: { openai: { conversation: id } } },
    resent: { model: openai(model) },
    responses: { model: openai(model), headers },
    chat: { model: openai.chat(model), headers },
    anthropic: { model: anthropic(model), headers },
  }[way];
  let [messages, text] = [[], ""];
  for (const content of QUESTIONS) {
    messages.push({ role: "user", content });
    const asked = { ...options, messages, tools: { weather }, stopWhen: stepCountIs(5) };
    const result = await (stream ? streamText : generateText)(asked);
    text = await result.text;
    messages = way === "resent" ? [...messages, ...(await result.response).messages] : [];
  }
  return text;
}

await each(converse, ["conversation", "resent", "responses", "chat", "anthropic"]);
