// What usage is shown in: dollars, or tokens for a tenant whose costs are hidden.

import { compact, usd } from "./format.js";

export const tokensOf = (row) => row.prompt_tokens + row.completion_tokens;
export const hasCost = (row) => "cost_usd" in row;

/** What the tenant owes. For its own keys `cost_usd` is that too: they never see the margin. */
export const chargeOf = (row) => row.charge_usd ?? row.cost_usd;

/** Without a markup, cost and charge are one figure, which the page calls spend. */
export const hasMargin = (row) => Boolean(row.margin_nano_usd);

const SPEND = { name: "Spend", of: (row) => Number(chargeOf(row)), format: usd };
const TOKENS = { name: "Tokens", of: tokensOf, format: compact };

export function measureOf({ totals }) {
  if (!hasCost(totals)) return TOKENS;
  return hasMargin(totals) ? { ...SPEND, name: "Charge" } : SPEND;
}
