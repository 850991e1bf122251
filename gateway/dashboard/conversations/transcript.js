// The messages around the cut, with more to load in both directions.

import { get } from "../shell/api.js";
import { h } from "../widgets/dom.js";
import { plural } from "../widgets/format.js";
import { badge, card, empty, later, moreButton } from "../widgets/widgets.js";
import { insert, message, textOf } from "./message.js";

const PAGE = 50;
const SHOWN_BEFORE_CUT = 2;

/** The next turn sends the messages from `cut` on, and a summary of the first `summarised`. */
export async function transcript(path, { pinned, summary, message_count }, { cut, summarised }) {
  const fateOf = ({ position }) =>
    position < summarised ? badge("in the summary", "info") : badge("not sent", "warn");
  const [behind, sent] = await Promise.all([
    cut > 0 && run(path, { start: cut - 1, order: "desc", limit: SHOWN_BEFORE_CUT }, fateOf),
    run(path, { start: cut }),
  ]);
  const summaryLabel = summarised
    ? `Summary of the first ${plural(summarised, "message")}`
    : "An earlier summary, no longer sent";
  return [
    pinned.map((each) => insert(`Pinned ${each.role} message, always sent`, textOf(each))),
    behind,
    cut > 0 && h("div.cut", "The cut: earlier messages are not sent"),
    summary && insert(summaryLabel, summary),
    message_count ? sent : empty("No messages yet"),
  ];
}

export function replacedCard(path) {
  return card({ title: "Replaced by edits" }, later(run(path, { replaced: true, limit: 4 })));
}

/** Messages from one place on. A run that goes backwards grows upwards. */
async function run(path, firstQuery, fateOf) {
  const isBackwards = firstQuery.order === "desc";
  const list = h("div.messages");
  let query = { limit: PAGE, ...firstQuery };
  async function addPage() {
    const page = await get(`${path}/messages`, query);
    const added = page.data.map((stored) => message(stored, fateOf?.(stored)));
    if (isBackwards) list.prepend(...added.reverse());
    else list.append(...added);
    query = { ...query, limit: PAGE, start: page.data.at(-1)?.position + (isBackwards ? -1 : 1) };
    return page.has_more;
  }
  const label = isBackwards ? "Show earlier messages" : "Show later messages";
  const more = (await addPage()) && moreButton(label, addPage);
  return isBackwards ? [more, list] : [list, more];
}
