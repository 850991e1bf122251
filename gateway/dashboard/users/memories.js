// What the gateway remembers of an end user, with the messages that each memory came from.

import { get, tenantPath, write } from "../shell/api.js";
import { link, reload } from "../shell/route.js";
import { h } from "../widgets/dom.js";
import { moment } from "../widgets/format.js";
import { confirmDialog, formDialog, textArea } from "../widgets/forms.js";
import { button, card, clipped, later, note, notify } from "../widgets/widgets.js";

export function memoriesCard(tenant, user) {
  const path = (...id) => tenantPath(tenant, "users", user, "memories", ...id);
  async function change(method, to, body, done) {
    await write(method, to, body);
    notify(done);
    reload();
  }
  const ask = (title, to, value) =>
    formDialog(title, "Save", (fields) => change("POST", to, fields, "Saved."),
      textArea("Memory", { name: "text", value, rows: 3, maxlength: 400, required: true }));
  const remove = ({ id, text }) =>
    confirmDialog("Delete this memory?", "Delete",
      () => change("DELETE", path(id), undefined, "The memory is deleted."), text);
  const entry = (memory) =>
    h("li",
      h("div", h("p.text", { dir: "auto" }, memory.text), origin(tenant, memory)),
      h("div.actions",
        button("Correct", () => ask("Correct the memory", path(memory.id), memory.text), "small"),
        button("Delete", () => remove(memory), "small")));
  const list = ({ data }) => data.length
    ? h("ul.entries", data.map(entry))
    : note("None. The gateway writes and sends memories when memory_tokens is set.");
  const action = button("Add a memory", () => ask("Add a memory", path()));
  return card({ title: "Memories", action }, later(get(path()).then(list)));
}

export function messageLink(tenant, { conversation, position }, label = clipped(conversation)) {
  const href = link("conversation", { tenant, id: conversation, message: position + 1 });
  return h("a", { href }, label, ` #${position + 1}`);
}

function origin(tenant, { author, updated_at, sources }) {
  const byHand = sources.length ? "Corrected by hand" : "Added by hand";
  return note(
    `${author === "person" ? byHand : "Written by the model"}, ${moment(updated_at)}`,
    sources.map((source, index) => [index ? ", " : " · from ", messageLink(tenant, source)]));
}
