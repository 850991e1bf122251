// Forms and dialogs. A form is never submitted by the browser: its values go to a function.

import { fill, h } from "./dom.js";
import { button, problem } from "./widgets.js";

export function field(label, attributes) {
  return h("label.field", h("span", label), h("input", attributes));
}

export function checkbox(label, name, checked) {
  return h("label.checkbox", h("input", { type: "checkbox", name, checked }), label);
}

export function form(submitLabel, submit, ...fields) {
  const outcome = h("div.outcome");
  const actions = h("div.actions", h("button.primary", submitLabel));
  const element = h("form", { onsubmit }, fields, actions, outcome);
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(outcome);
    try {
      await submit(Object.fromEntries(new FormData(element)));
    } catch (error) {
      fill(outcome, problem(error));
    }
    element.ariaBusy = null;
  }
  return element;
}

export const inlineForm = (...formArguments) => h("div.inline", form(...formArguments));

export function dialog(title, ...content) {
  const onclose = () => element.remove();
  const element = h("dialog", { "aria-label": title, onclose }, h("h2", title), content);
  document.body.append(element);
  element.showModal();
  return element;
}

/** Closes once `submit` has succeeded, and stays open to show a refusal. */
export function formDialog(title, submitLabel, submit, ...fields) {
  const submitAndClose = async (values) => {
    await submit(values);
    element.close();
  };
  const content = form(submitLabel, submitAndClose, fields);
  content.querySelector(".actions").prepend(button("Cancel", () => element.close()));
  const element = dialog(title, content);
}
