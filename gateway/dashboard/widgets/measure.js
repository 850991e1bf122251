// What usage is shown in: dollars, or tokens for a tenant whose costs are hidden.

import { compact, usd } from "./format.js";

export const tokensOf = (row) => row.prompt_tokens + row.completion_tokens;
export const hasCost = (row) => "cost_usd" in row;

const SPEND = { name: "Spend", of: (row) => Number(row.cost_usd), format: usd };
const TOKENS = { name: "Tokens", of: tokensOf, format: compact };

export const measureOf = (report) => (hasCost(report.totals) ? SPEND : TOKENS);
