// The pieces that every view is made of.

import { fill, h } from "./dom.js";

export function heading(title, subtitle, ...actions) {
  return h("div.heading",
    h("div", h("h1", { tabindex: -1 }, title), subtitle && h("p.note", subtitle)),
    h("div.actions", actions));
}

export function card({ title, action }, ...content) {
  const top = h("div.card-top", h("h2", title), action);
  return h("section.card", { "aria-label": title }, top, content);
}

export function tile(label, value, ...details) {
  return h("section.card.tile", { "aria-label": label },
    h("h2", label), h("p.figure", value), details);
}

export const note = (...text) => h("p.note", text);
export const muted = (text) => h("span.muted", text);
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const problem = (error) => h("span.problem", { role: "alert" }, error.message);
export const empty = (title, ...help) => h("div.empty", h("strong", title), help);

/** One line of someone's text, cut to fit its cell. */
export const clipped = (text) => h("bdi.clipped", { title: text }, text);

/** `text`, with every occurrence of `phrase` marked, whatever its case and spacing. */
export function marked(text, phrase) {
  const words = phrase?.split(/\s+/).filter(Boolean) ?? [];
  if (!words.length) return text;
  const literal = words.map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")).join("\\s+");
  return text.split(new RegExp(`(${literal})`, "iu"))
    .map((piece, index) => (index % 2 ? h("mark", piece) : piece));
}

export function facts(pairs) {
  const pair = ([name, value]) => [h("dt", name), h("dd", value)];
  return h("dl.facts", pairs.filter(Boolean).map(pair));
}

export function budgetMeter(label, spent, limit, isBlocking) {
  const share = Number(limit) ? Math.min(1, spent / limit) : 1;
  const tone = share >= 1 || isBlocking ? "bad" : share >= 0.8 ? "warn" : "good";
  const reading = { role: "meter", "aria-label": label, "aria-valuenow": Math.round(share * 100) };
  return h(`div.meter.${tone}`, { ...reading, "--share": share });
}

/** Ignores clicks while its action runs, and reports a failure. */
export function button(label, action, look = "plain") {
  const element = h(`button.${look}`, { type: "button", onclick }, label);
  async function onclick() {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      notify(error.message);
    }
    element.ariaBusy = null;
  }
  return element;
}

export function notify(text) {
  const message = h("p", text);
  fill(document.getElementById("notice"), message);
  setTimeout(() => message.remove(), 5000);
}

const arrivals = new WeakMap();

/** A place that fills when its content arrives, so that one slow part holds up no other. */
export function later(promise) {
  const place = h("div.later", { "aria-busy": "true" });
  arrivals.set(place, promise.catch(problem).then((content) => {
    fill(place, content).ariaBusy = null;
  }));
  return place;
}

/** Waits until every such place in `element` has filled. */
export async function loaded(element) {
  for (let place; (place = element.querySelector(".later[aria-busy]")); ) await arrivals.get(place);
}

/** A button that calls `addPage` until that reports there is no more. */
export function moreButton(label, addPage) {
  const element = button(label, async () => {
    if (await addPage()) return;
    // The keyboard goes on from here, not from the top of the page.
    element.parentElement.tabIndex = -1;
    element.parentElement.focus({ preventScroll: true });
    element.remove();
  }, "more");
  return element;
}
