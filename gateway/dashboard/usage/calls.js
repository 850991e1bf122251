// The newest entries of the ledger.

import { get, tenantPath } from "../shell/api.js";
import { link } from "../shell/route.js";
import { h } from "../widgets/dom.js";
import { callUsd, count, moment } from "../widgets/format.js";
import { hasCost } from "../widgets/measure.js";
import { pagedTable } from "../widgets/table.js";
import { badge, card, clipped, empty, later, muted } from "../widgets/widgets.js";

const TONES = { ok: "good", cancelled: "plain", broken: "warn", failed: "bad", lost: "bad" };

export function callsCard(tenant) {
  const fetchPage = (after) => get(tenantPath(tenant, "usage", "calls"), { limit: 10, after });
  const list = (page) => page.data.length
    ? pagedTable("calls", columns(tenant, hasCost(page.data[0])), page, fetchPage)
    : empty("No recent calls");
  return card({ title: "Recent calls" }, later(fetchPage().then(list)));
}

function columns(tenant, showsCost) {
  const conversation = ({ conversation: id }) =>
    id ? h("a", { href: link("conversation", { tenant, id }) }, clipped(id)) : muted("–");
  const model = (call) => [clipped(call.model), call.kind !== "chat" && badge(call.kind)];
  // A lost call has no counts.
  const tokens = (name) => (call) => `${call.estimated ? "~" : ""}${count(call[name] ?? 0)}`;
  const cost = (call) => (call.unpriced ? muted("unpriced") : callUsd(call.cost_usd));
  return [
    { label: "Time", cell: (call) => moment(call.created_at) },
    { label: "Model", cell: model },
    { label: "Conversation", kind: "main minor", cell: conversation },
    { label: "End user", kind: "minor", cell: (call) => clipped(call.user || "–") },
    { label: "In", kind: "number minor", cell: tokens("prompt_tokens") },
    { label: "Cached", kind: "number minor", cell: tokens("cached_tokens") },
    { label: "Out", kind: "number minor", cell: tokens("completion_tokens") },
    showsCost && { label: "Cost", kind: "number", cell: cost },
    { label: "Result", cell: (call) => badge(call.outcome, TONES[call.outcome]) },
  ];
}
