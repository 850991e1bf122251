// Chooses the days that a report covers. Days are ISO dates in the billing time zone.

import { go, link } from "../shell/route.js";
import { h } from "../widgets/dom.js";
import { field, inlineForm, showRefusal } from "../widgets/forms.js";

export function addDays(day, days) {
  return new Date(Date.parse(day) + days * 86_400_000).toISOString().slice(0, 10);
}

const firstOfMonth = (day) => `${day.slice(0, 7)}-01`;

/** `refusal` is what the API said against these days. The fields stay, to be put right. */
export function rangePicker(view, params, today, refusal) {
  const { start, end } = params;
  const endOfLastMonth = addDays(firstOfMonth(today), -1);
  const presets = {
    "This month": { start: undefined, end: undefined },
    "Last month": { start: firstOfMonth(endOfLastMonth), end: endOfLastMonth },
    "7 days": { start: addDays(today, -6), end: today },
    "30 days": { start: addDays(today, -29), end: today },
  };
  const preset = ([label, range]) => {
    const current = range.start === start && range.end === end && "true";
    return h("a", { href: link(view, { ...params, ...range }), "aria-current": current }, label);
  };
  const date = (label, name, value) => field(label, { type: "date", name, value, required: true });
  const days = inlineForm("Apply", (range) => go(view, { ...params, ...range }),
    date("From", "start", start ?? firstOfMonth(end ?? today)),
    date("To", "end", end ?? today));
  if (refusal) showRefusal(days.firstChild, refusal);
  return h("div.range",
    h("nav.segments", { "aria-label": "Date range" }, Object.entries(presets).map(preset)),
    days);
}
