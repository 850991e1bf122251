// The models, end users or keys that used the most.

import { downloadCsv, get } from "../shell/api.js";
import { h } from "../widgets/dom.js";
import { count } from "../widgets/format.js";
import { measureOf } from "../widgets/measure.js";
import { table } from "../widgets/table.js";
import { button, card, clipped, later, muted, note } from "../widgets/widgets.js";

const SHOWN = 5;
const LABELS = { model: "Model", user: "End user", key: "Key" };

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
  const nameCell = (row) => {
    const name = row.key_name || row[report.group_by];
    return [
      name ? clipped(name) : muted("None given"),
      h("div.meter", { "--share": measure.of(row) / whole }),
    ];
  };
  const amountCell = (row) =>
    row.unpriced_requests && !measure.of(row) ? muted("unpriced") : measure.format(measure.of(row));
  const rest = report.row_count - report.data.length;
  return [
    table([
      { label: LABELS[report.group_by], kind: "main", cell: nameCell },
      { label: "Calls", kind: "number", cell: (row) => count(row.requests) },
      { label: measure.name, kind: "number", cell: amountCell },
    ], report.data),
    rest > 0 && note(`${count(rest)} more in the CSV.`),
  ];
}
