// The admin's overview: every tenant, the biggest spender first.

import { get, write } from "../shell/api.js";
import { remember, remembered } from "../shell/place.js";
import { go, link } from "../shell/route.js";
import { csvButton } from "../usage/breakdown.js";
import { rangePicker } from "../usage/range.js";
import { totalTiles } from "../usage/totals.js";
import { fill, h } from "../widgets/dom.js";
import { compact, count, plural, usd } from "../widgets/format.js";
import { field, formDialog } from "../widgets/forms.js";
import { tokensOf } from "../widgets/measure.js";
import { pagedTable } from "../widgets/table.js";
import {
  badge, budgetMeter, button, card, clipped, empty, heading, muted, note,
} from "../widgets/widgets.js";
import { limitFields, limitsIn } from "./limits.js";

const PAGE = 50;
const UNUSED = { requests: 0, prompt_tokens: 0, completion_tokens: 0, cost_usd: 0, lost_usd: 0 };

export async function tenantsView(params) {
  const range = { start: params.start, end: params.end };
  const [{ data: tenants }, report] = await Promise.all([
    get("/admin/tenants"),
    get("/admin/usage", range)
      .catch(async (refusal) => ({ ...(await get("/admin/usage")), refusal })),
  ]);
  const rows = joined(tenants, report.data);
  const summary = `${plural(tenants.length, "tenant")}. Days begin at midnight ${report.timezone}.`;
  const top = heading("Tenants", summary, button("New tenant", askForTenant, "primary"));
  if (!rows.length) {
    return [top, empty("No tenants yet", note("Make one, then issue it a key to call with."))];
  }
  const picker = rangePicker("tenants", range, report.today, report.refusal);
  if (report.refusal) return [top, picker];
  return [
    top,
    picker,
    totalTiles(report.totals),
    card({ title: "By tenant", action: csvButton("/admin/usage", range, "tenant") },
      await searchable(rows, columns(range))),
  ];
}

/** A deleted tenant has usage and no settings; a new one has the reverse. */
function joined(tenants, usage) {
  const rows = new Map(tenants.map((settings) =>
    [settings.id, { ...UNUSED, tenant: settings.id, settings }]));
  for (const row of usage) rows.set(row.tenant, { ...rows.get(row.tenant), ...row });
  return [...rows.values()].sort((a, b) => b.cost_usd - a.cost_usd);
}

async function searchable(rows, shownColumns) {
  const results = h("div");
  async function search(text) {
    const found = rows.filter(({ tenant, settings }) =>
      `${tenant} ${settings?.name ?? ""}`.toLowerCase().includes(text.trim().toLowerCase()));
    const page = (from) => {
      const to = from + PAGE;
      return { data: found.slice(from, to), last_id: to, has_more: to < found.length };
    };
    fill(results,
      found.length ? await pagedTable("tenants", shownColumns, page(0), page) : empty("No match"));
  }
  const value = remembered("search") ?? "";
  await search(value);
  const label = { placeholder: "Find a tenant", "aria-label": "Find a tenant" };
  const oninput = ({ target }) => {
    remember("search", target.value);
    search(target.value);
  };
  return [h("input.search", { type: "search", ...label, value, oninput }), results];
}

function columns(range) {
  const name = ({ tenant, settings }) => [
    h("a", { href: link("spend", { tenant, ...range }) }, clipped(tenant)),
    settings?.name && h("div.note", clipped(settings.name)),
  ];
  const state = ({ settings }) => {
    if (!settings) return badge("deleted");
    return settings.suspended ? badge("suspended", "bad") : badge("active", "good");
  };
  const budget = ({ tenant, settings, cost_usd, lost_usd }) => {
    const limit = settings?.limits.usd_per_month;
    if (limit === undefined) return muted("none");
    const spent = Number(cost_usd) + Number(lost_usd);
    return [usd(limit), budgetMeter(`${tenant}: budget used`, spent, limit)];
  };
  const isThisMonth = !range.start && !range.end;
  return [
    { label: "Tenant", kind: "main", cell: name },
    { label: "Status", cell: state },
    { label: "Calls", kind: "number minor", cell: (row) => count(row.requests) },
    { label: "Tokens", kind: "number minor", cell: (row) => compact(tokensOf(row)) },
    { label: "Spend", kind: "number", cell: (row) => usd(row.cost_usd) },
    isThisMonth && { label: "Monthly budget", kind: "number minor", cell: budget },
  ];
}

function askForTenant() {
  async function create({ id, name, ...values }) {
    await write("POST", "/admin/tenants", { id, name, limits: limitsIn(values, "limits") });
    go("settings", { tenant: id });
  }
  const rule = { pattern: "[A-Za-z0-9_\\-]{1,64}", title: "Up to 64 letters, digits, _ and -" };
  formDialog("New tenant", "Create", create,
    field("Id", { name: "id", required: true, placeholder: "acme", ...rule }),
    field("Name", { name: "name", maxlength: 256 }),
    limitFields("Limits", "limits"));
}
