// A tenant's conversations, newest first.

import { get, tenantPath } from "../shell/api.js";
import { go, link } from "../shell/route.js";
import { userLink } from "../usage/standing.js";
import { h } from "../widgets/dom.js";
import { firstCall } from "../widgets/first-call.js";
import { compact, count, moment, plural, usd } from "../widgets/format.js";
import { choice, field, inlineForm } from "../widgets/forms.js";
import { hasCost } from "../widgets/measure.js";
import { pagedTable } from "../widgets/table.js";
import { badge, clipped, empty, heading, note } from "../widgets/widgets.js";

export async function conversationsView({ tenant, user, status }) {
  user = user?.trim();
  const { total, table } = await conversationsTable(tenant, { user, status, limit: 25 });
  const nothing = user || status
    ? empty("No conversation matches", note("An end user's id must match exactly."))
    : firstCall("No conversations yet");
  return [
    heading("Conversations", `${plural(total, "conversation")}, newest first.`,
      user && h("a", { href: link("user", { tenant, user }) }, "This end user's page")),
    filters(tenant, user, status),
    table ? h("section.card", table) : nothing,
  ];
}

/** No table if the list is empty. */
export async function conversationsTable(tenant, query) {
  const fetchPage = (after) => get(tenantPath(tenant, "conversations"), { ...query, after });
  const page = await fetchPage();
  const [first] = page.data;
  const table = first &&
    await pagedTable("pages", columns(tenant, hasCost(first)), page, fetchPage);
  return { total: page.total, table };
}

function filters(tenant, user, status) {
  return h("div.range",
    inlineForm("Filter", (values) => go("conversations", { tenant, ...values }),
      field("End user", { name: "user", type: "search", value: user }),
      choice("Status", "status", { "": "Any", active: "Active", archived: "Archived" }, status)),
    inlineForm("Open", ({ id }) => go("conversation", { tenant, id }),
      field("Conversation id", { name: "id", required: true })));
}

function columns(tenant, showsCost) {
  const title = ({ id, title }) => [
    h("a", { href: link("conversation", { tenant, id }) }, clipped(title || "Untitled")),
    h("div.note", clipped(id)),
  ];
  return [
    { label: "Conversation", kind: "main", cell: title },
    { label: "End user", kind: "minor", cell: (row) => userLink(tenant, row.user) },
    { label: "History", kind: "minor", cell: state },
    { label: "Messages", kind: "number", cell: (row) => count(row.message_count) },
    { label: "Tokens", kind: "number minor", cell: (row) => compact(row.total_tokens) },
    showsCost && { label: "Cost", kind: "number", cell: (row) => usd(row.cost_usd) },
    { label: "Updated", kind: "number minor", cell: (row) => moment(row.updated_at) },
  ];
}

function state({ status, summary, cut }) {
  if (status !== "active") return badge(status);
  if (summary) return badge("summarised", "info");
  return cut ? badge("trimmed", "warn") : badge("whole", "good");
}
