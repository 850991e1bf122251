// One message of a transcript.

import { fill, h } from "../widgets/dom.js";
import { callUsd, moment, plural } from "../widgets/format.js";
import { badge, button, muted } from "../widgets/widgets.js";

const FOLDED_LENGTH = 1200;

const partsOf = ({ content }) => (Array.isArray(content) ? content : [{ text: content }]);

/** The text of a message in either API's shape. */
export const textOf = (message) => partsOf(message).map((part) => part?.text ?? "").join("\n");

export function longText(text) {
  const element = h("div.text", { dir: "auto" }, text.slice(0, FOLDED_LENGTH));
  if (text.length > FOLDED_LENGTH) {
    element.append("… ", button("Show all", () => fill(element, text), "link"));
  }
  return element;
}

/** A message behind the cut has a `fate`: a badge that says what became of it. */
export function message(stored, fate) {
  // Images and files are named, never loaded.
  const attachments = partsOf(stored.message).filter((part) => part?.type && !("text" in part));
  const figures = [
    stored.model,
    plural(stored.tokens, "token"),
    stored.cost_nano_usd > 0 && callUsd(stored.cost_usd),
    moment(stored.created_at),
  ];
  return h(fate ? "article.message.behind" : "article.message", { "data-role": stored.role },
    h("div.byline",
      h("strong", stored.role),
      muted(`#${stored.position + 1}`),
      fate,
      stored.status === "incomplete" && badge("incomplete", "bad"),
      attachments.map((part) => badge(String(part.type))),
      h("span.figures", figures.filter(Boolean).join(" · "))),
    stored.text ? longText(stored.text) : muted("No text"));
}

/** Text that the model gets besides the transcript: a pinned message or the summary. */
export function insert(label, text) {
  return h("article.message.insert", h("div.byline", h("strong", label)), longText(text));
}
