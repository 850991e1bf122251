// A column is `{ label, cell(row), kind }`. Kinds: number, main (takes the spare width),
// and minor (left out on a phone). A column that is false is left out.

import { remember, remembered } from "../shell/place.js";
import { h } from "./dom.js";
import { moreButton } from "./widgets.js";

export function table(columns, rows) {
  const head = ({ label, kind }) => h("th", { scope: "col", class: kind }, label);
  return h("div.table", h("table",
    h("thead", h("tr", columns.filter(Boolean).map(head))),
    h("tbody", rowsOf(columns, rows))));
}

/** `fetchPage(after)` gives one of the API's lists. Under `name`, Back finds as many rows. */
export async function pagedTable(name, columns, firstPage, fetchPage) {
  const element = table(columns, firstPage.data);
  let [page, pages] = [firstPage, 1];
  async function addPage() {
    page = await fetchPage(page.last_id);
    element.querySelector("tbody").append(...rowsOf(columns, page.data));
    pages += 1;
  }
  async function showMore() {
    await addPage();
    remember(name, pages);
    return page.has_more;
  }
  while (page.has_more && pages < remembered(name)) await addPage();
  return [element, page.has_more && moreButton("Show more", showMore)];
}

function rowsOf(columns, rows) {
  const shown = columns.filter(Boolean);
  return rows.map((row) =>
    h("tr", shown.map(({ cell, kind }) => h("td", { class: kind }, cell(row)))));
}
