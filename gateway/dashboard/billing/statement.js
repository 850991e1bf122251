// Answers "who owes what?": a month's statement, for every tenant or for one.

import { get } from "../shell/api.js";
import { go, link } from "../shell/route.js";
import { csvButton } from "../usage/breakdown.js";
import { h } from "../widgets/dom.js";
import { compact, count, period, usd } from "../widgets/format.js";
import { field, inlineForm, showRefusal } from "../widgets/forms.js";
import { tokensOf } from "../widgets/measure.js";
import { table } from "../widgets/table.js";
import { card, clipped, empty, facts, heading, muted, note, tile } from "../widgets/widgets.js";

const PATH = "/admin/statement";

// A tenant that has never had credit has no figures for it.
const amount = (value) => (value === null ? muted("–") : usd(value));
const money = (label, name, kind = "number") =>
  ({ label, kind, cell: (row) => amount(row[`${name}_usd`]) });

export async function statementView({ month }) {
  return [
    heading("Statement", "What each tenant owes for a month."),
    await statementCard("statement", { month }, everyTenant),
  ];
}

export const tenantStatementCard = (tenant, month) =>
  statementCard("billing", { tenant, month }, oneTenant);

async function statementCard(view, params, content) {
  const statement = await get(PATH, params).catch((refusal) => ({ refusal, ...params }));
  const { month, refusal } = statement;
  // Where a browser has no month picker, this is a text field.
  const format = { type: "month", pattern: "\\d{4}-\\d\\d", placeholder: "2026-12" };
  const picker = inlineForm("Show", (chosen) => go(view, { ...params, ...chosen }),
    field("Month", { name: "month", value: month, required: true, ...format }));
  if (refusal) {
    showRefusal(picker.firstChild, refusal);
    return card({ title: "Statement" }, picker);
  }
  const action = csvButton(PATH, { ...params, month }, "tenant and model");
  return card({ title: `Statement for ${period(month)}`, action },
    picker,
    statement.data.length ? content(statement) : empty("No calls or payments in this month"),
    note(`Months begin at midnight ${statement.timezone}. The CSV has the exact amounts.`));
}

function everyTenant({ month, totals, data }) {
  const name = ({ tenant, name }) => [
    h("a", { href: link("billing", { tenant, month }) }, clipped(tenant)),
    name && h("div.note", clipped(name)),
  ];
  const rows = data.map((row) => ({ ...row.totals, ...row }));
  return [
    h("div.tiles",
      tile("To invoice", usd(totals.invoiced_usd)),
      tile("Charge", usd(totals.charge_usd)),
      tile("Cost", usd(totals.cost_usd)),
      tile("Margin", usd(totals.margin_usd))),
    table([
      { label: "Tenant", kind: "main", cell: name },
      money("Cost", "cost", "number minor"),
      money("Margin", "margin", "number minor"),
      money("Charge", "charge"),
      money("Payments", "payments", "number minor"),
      money("Credit left", "closing_credit", "number minor"),
      money("To invoice", "invoiced"),
    ], rows.sort((a, b) => b.invoiced_nano_usd - a.invoiced_nano_usd)),
  ];
}

function oneTenant({ data: [account] }) {
  const lines = account.lines.filter((line) => line.requests || line.cost_nano_usd);
  const drawn = (account.charges_nano_usd - account.invoiced_nano_usd) / 1e9;
  return [
    lines.length > 0 && table([
      { label: "Model", kind: "main", cell: (line) => clipped(line.model ?? "–") },
      { label: "Calls", kind: "number minor", cell: (line) => count(line.requests) },
      { label: "Tokens", kind: "number minor", cell: (line) => compact(tokensOf(line)) },
      money("Cost", "cost"),
      money("Margin", "margin"),
      money("Charge", "charge"),
    ], lines),
    h("div.halves.apart.sums",
      facts([
        ["Credit at the start", amount(account.opening_credit_usd)],
        ["Payments", amount(account.payments_usd)],
        ["Credit at the end", amount(account.closing_credit_usd)],
      ]),
      facts([
        ["Charges", usd(account.charges_usd)],
        ["Taken from credit", usd(drawn)],
        ["To invoice", h("strong", usd(account.invoiced_usd))],
      ])),
  ];
}
