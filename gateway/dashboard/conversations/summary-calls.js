// The summary calls that a conversation paid for. No message shows them, but its cost has them.

import { get, tenantPath } from "../shell/api.js";
import { fill, h } from "../widgets/dom.js";
import { callUsd, count, moment, plural } from "../widgets/format.js";
import { hasCost, tokensOf } from "../widgets/measure.js";
import { table } from "../widgets/table.js";
import { badge, card, later, moreButton, note } from "../widgets/widgets.js";

const PAGE = 100;
const DAY_S = 86_400;

// A day wider than its life at each end, since days are in the billing time zone.
const dayOf = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 10);

export function summaryCallsCard({ tenant, id, created_at, updated_at }) {
  const days = { start: dayOf(created_at - DAY_S), end: dayOf(updated_at + DAY_S) };
  const [calls, place] = [[], h("div.later")];
  let after;
  async function addPage() {
    const query = { conversation: id, kind: "summary", ...days, limit: PAGE, after };
    const page = await get(tenantPath(tenant, "usage", "calls"), query);
    // An older call belongs to a deleted conversation of the same id.
    calls.push(...page.data.filter((call) => call.created_at >= created_at));
    after = page.last_id;
    fill(place, listed(calls, page.has_more));
    return page.has_more;
  }
  const content = addPage().then((hasMore) =>
    [place, hasMore && moreButton("Look further back", addPage)]);
  return card({ title: "Summary calls" }, later(content));
}

function listed(calls, hasMore) {
  if (!calls.length) return note(hasMore ? "None among the newest calls." : "None in the ledger.");
  const isPriced = hasCost(calls[0]);
  const sum = calls.reduce((total, call) => total + Number(call.cost_usd), 0);
  const amount = (call) => {
    if (call.outcome === "failed") return badge("failed", "bad");
    return isPriced ? callUsd(call.cost_usd) : "";
  };
  return [
    note(plural(calls.length, "call"), hasMore && " so far",
      isPriced && `, ${callUsd(sum)} in all`),
    h("div.scrolled", { tabindex: 0 }, table([
      { label: "Time", cell: (call) => moment(call.created_at) },
      { label: "Tokens", kind: "number", cell: (call) => count(tokensOf(call) || 0) },
      { label: isPriced ? "Cost" : "", kind: "number", cell: amount },
    ], calls)),
  ];
}
