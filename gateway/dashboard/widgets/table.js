// A column is `{ label, cell(row), kind }`. Kinds: number, main (takes the spare width),
// and minor (left out on a phone). A column that is false is left out.

import { h } from "./dom.js";
import { moreButton } from "./widgets.js";

export function table(columns, rows) {
  const head = ({ label, kind }) => h("th", { scope: "col", class: kind }, label);
  return h("div.table", h("table",
    h("thead", h("tr", columns.filter(Boolean).map(head))),
    h("tbody", rowsOf(columns, rows))));
}

/** `fetchPage(after)` gives one of the API's lists. */
export function pagedTable(columns, firstPage, fetchPage) {
  const element = table(columns, firstPage.data);
  let page = firstPage;
  async function addPage() {
    page = await fetchPage(page.last_id);
    element.querySelector("tbody").append(...rowsOf(columns, page.data));
    return page.has_more;
  }
  return [element, page.has_more && moreButton("Show more", addPage)];
}

function rowsOf(columns, rows) {
  const shown = columns.filter(Boolean);
  return rows.map((row) =>
    h("tr", shown.map(({ cell, kind }) => h("td", { class: kind }, cell(row)))));
}
