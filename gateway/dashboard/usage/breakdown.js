// The models, end users, keys or tags that used the most.

import { downloadCsv, get } from "../shell/api.js";
import { h } from "../widgets/dom.js";
import { count } from "../widgets/format.js";
import { measureOf } from "../widgets/measure.js";
import { table } from "../widgets/table.js";
import { button, card, later, muted, note } from "../widgets/widgets.js";
import { blockedBadge, nameOf } from "./standing.js";

const SHOWN = 5;
const LABELS = { model: "Model", user: "End user", key: "Key", tag: "Tag" };

export function csvButton(path, params, label) {
  const element = button("CSV", () => downloadCsv(path, params), "small");
  element.ariaLabel = `Download CSV by ${label}`;
  return element;
}

export function breakdownCard(path, range, group_by) {
  const params = { ...range, group_by };
  const label = LABELS[group_by].toLowerCase();
  return card({ title: `By ${label}`, action: csvButton(path, params, label) },
    later(get(path, { ...params, limit: SHOWN }).then(ranking)));
}

function ranking(report) {
  const measure = measureOf(report);
  const whole = measure.of(report.totals) || 1;
  const nameCell = (row) => [
    nameOf(report, row),
    blockedBadge(row.blocked),
    h("div.meter", { "--share": measure.of(row) / whole }),
  ];
  const amountCell = (row) =>
    row.unpriced_requests && !measure.of(row) ? muted("unpriced") : measure.format(measure.of(row));
  const rest = report.row_count - report.data.length;
  return [
    table([
      { label: LABELS[report.group_by], kind: "main", cell: nameCell },
      { label: "Calls", kind: "number", cell: (row) => count(row.requests) },
      { label: measure.name, kind: "number", cell: amountCell },
    ], report.data.filter((row) => row.requests || row.failed_requests)),
    rest > 0 && note(`${count(rest)} more in the CSV.`),
    report.group_by === "tag" && note("A call counts under each tag in its X-Tags header."),
  ];
}
