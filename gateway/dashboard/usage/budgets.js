// Where a tenant stands now: today, this month, and any other budget that applies to the key.

import { h } from "../widgets/dom.js";
import { plural, usd } from "../widgets/format.js";
import { hasCost, measureOf } from "../widgets/measure.js";
import { budgetMeter, note, tile } from "../widgets/widgets.js";

const PERIODS = { day: "today", month: "this month", total: "in all" };

/** `month` is this month's report, by day. */
export function budgetTiles(month) {
  const measure = measureOf(month);
  const budgets = month.budgets ?? [];
  const isMain = (budget) => budget.scope === "tenant" && budget.period !== "total";

  function periodTile(label, period, row) {
    const budget = budgets.find((each) => isMain(each) && each.period === period);
    const calls = plural(row?.requests ?? 0, "call");
    return tile(label, measure.format(row ? measure.of(row) : 0), budget
      ? standing(label, budget)
      : note(hasCost(month.totals) ? `${calls}, no budget set` : `tokens in ${calls}`));
  }
  function otherTile(budget) {
    const label = `${budget.scope === "key" ? "This key" : "Spent"} ${PERIODS[budget.period]}`;
    return tile(label, usd(budget.spent_usd), standing(label, budget));
  }

  return h("div.tiles",
    periodTile("Today", "day", month.data.find((row) => row.day === month.today)),
    periodTile("This month", "month", month.totals),
    budgets.filter((budget) => !isMain(budget)).map(otherTile));
}

function standing(label, { limit_usd, spent_usd, held_usd, remaining_usd }) {
  const held = Number(held_usd) > 0 && `, ${usd(held_usd)} held for calls under way`;
  return [
    budgetMeter(`${label}: budget used`, spent_usd, limit_usd),
    note(`${usd(remaining_usd)} left of ${usd(limit_usd)}`, held),
  ];
}
