// Forms and dialogs. A form is never submitted by the browser: its values go to a function.
// A field's name is the API's for that value, which is how a refusal finds its field.

import { fill, h } from "./dom.js";
import { button, problem } from "./widgets.js";

export function field(label, attributes) {
  return h("label.field", h("span", label), h("input", attributes));
}

export function textArea(label, { value, ...attributes }) {
  return h("label.field", h("span", label), h("textarea", { dir: "auto", ...attributes }, value));
}

/** `options` maps each value to its label. */
export function choice(label, name, options, chosen) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  const select = h("select", { name, "aria-label": label }, Object.entries(options).map(option));
  return h("label.field", h("span", label), select);
}

export function checkbox(label, name, checked) {
  return h("label.checkbox", h("input", { type: "checkbox", name, checked }), h("span", label));
}

/** Text without the spaces around it, and true or false for a checkbox. */
export function valuesOf(element) {
  const valueOf = ({ type, checked, value }) => (type === "checkbox" ? checked : value.trim());
  const named = [...element.querySelectorAll("[name]")];
  return Object.fromEntries(named.map((control) => [control.name, valueOf(control)]));
}

export function form(submitLabel, submit, ...fields) {
  const actions = h("div.actions", h("button.primary", submitLabel));
  const element = h("form", { onsubmit }, fields, actions, h("div.outcome"));
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(element.lastChild);
    for (const control of element.elements) control.ariaInvalid = null;
    try {
      await submit(valuesOf(element), element);
    } catch (error) {
      showRefusal(element, error)?.focus();
    }
    element.ariaBusy = null;
  }
  return element;
}

export function labelOf(control) {
  const legend = control.closest("fieldset.limits")?.querySelector("legend").textContent;
  const label = control.closest("label").querySelector("span").textContent;
  return `“${label}”${legend ? ` under “${legend}”` : ""}`;
}

/** Says it in the form's words, and returns the field at fault. */
export function showRefusal(element, { message, param }) {
  const controls = [...element.querySelectorAll("label [name]")];
  let words = message.replace(`${param}: `, "");
  // Some rules are reported for a group of fields, and open with the one at fault.
  const [first] = words.split(" ");
  const control = controls.find(({ name }) => [param, `${param}.${first}`].includes(name));
  if (control) {
    if (first === control.name.split(".").at(-1)) words = words.slice(first.length + 1);
    const labelled = (word) => {
      const other = controls.find(({ name }) => name === word && name !== control.name);
      return other ? labelOf(other) : word;
    };
    const said = control.dataset.problem ?? words.replace(/\w+/g, labelled);
    message = `${labelOf(control)}${/^(must|is|has|cannot) /.test(said) ? "" : ":"} ${said}`;
    control.ariaInvalid = "true";
  }
  fill(element.lastChild, problem({ message: message.replace(/(?<![.?])$/, ".") }));
  return control;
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
  const submitAndClose = async (...given) => {
    await submit(...given);
    element.close();
  };
  const content = form(submitLabel, submitAndClose, fields);
  content.querySelector(".actions").prepend(button("Cancel", () => element.close()));
  const element = dialog(title, content);
  return content;
}

/** For what cannot be undone. Cancel has the focus, so a stray Enter does no harm. */
export function confirmDialog(title, submitLabel, submit, ...text) {
  const content = formDialog(title, submitLabel, submit, h("p", text));
  content.querySelector(".primary").classList.add("danger");
}
