// Answers "why did it forget?": which messages the next turn would carry, and the reason.

import { get } from "../shell/api.js";
import { fill, h } from "../widgets/dom.js";
import { count, plural } from "../widgets/format.js";
import { field, form } from "../widgets/forms.js";
import { badge, card, note } from "../widgets/widgets.js";
import { longText } from "./message.js";

/** Where the next turn would begin, and how many earlier messages its summary would cover. */
export function reachOf({ cut, tokens }) {
  const summarised = tokens.summary ? Math.min(cut.summarised, cut.first_sent) : 0;
  return { cut: cut.first_sent, summarised };
}

export function contextCard(conversation, context) {
  const { tokens, model, strategy, max_tokens } = context;
  const { cut, summarised } = reachOf(context);
  const stretches = [
    ["info", "in the summary", summarised],
    ["warn", "not sent", cut - summarised],
    ["good", "sent in full", conversation.message_count - cut],
  ].filter(([, , messages]) => messages > 0);
  const parts = ["pinned", "summary", "kept"]
    .filter((part) => tokens[part])
    .map((part) => `${count(tokens[part])} ${part}`);
  const limit = max_tokens === null ? "" : `, max_tokens ${count(max_tokens)}`;
  return card({ title: "What the model sees next", action: badge(`strategy: ${strategy}${limit}`) },
    h("div.stretches", stretches.map(([tone, , size]) => h(`div.${tone}`, { "--size": size }))),
    h("ul.legend", stretches.map(([tone, label, size]) =>
      h(`li.${tone}`, `${plural(size, "message")} ${label}`))),
    h("p", context.cut.explanation),
    note(`Besides its question, the next turn to “${model}” carries `,
      plural(tokens.total, "token"),
      parts.length ? ` (${parts.join(", ")}).` : "."));
}

export function questionCard(path) {
  const answer = h("div", { "aria-live": "polite" });
  async function preview({ question }) {
    const { tokens, messages } = await get(`${path}/context`, { question });
    const asked = longText(messages.at(-1).content);
    fill(answer, tokens.recalled
      ? [note(`Recall adds ${plural(tokens.recalled, "token")}:`), asked]
      : note("Nothing would be recalled: either recall is off, or no earlier message matches."));
  }
  return card({ title: "Try a question" },
    note("See what recall would bring back from behind the cut. No model is called."),
    form("Preview", preview, field("Question", { name: "question", required: true })),
    answer);
}
