// Lists, issues, changes and revokes a tenant's keys.

import { tenantPath, write } from "../shell/api.js";
import { reload } from "../shell/route.js";
import { h } from "../widgets/dom.js";
import { moment } from "../widgets/format.js";
import { dialog, field, formDialog } from "../widgets/forms.js";
import { table } from "../widgets/table.js";
import { badge, button, card, clipped, empty, muted, note, notify } from "../widgets/widgets.js";
import { describeLimits, limitFields, limitsIn } from "./limits.js";

export function keysCard(tenant, keys) {
  const name = (key) => [
    clipped(key.name || key.id),
    h("div.note", [key.hint, describeLimits(key.limits)].filter(Boolean).join(" · ")),
  ];
  const when = (seconds) => (seconds ? moment(seconds) : muted("never"));
  const expiry = ({ expires_at }) =>
    expires_at && expires_at * 1000 < Date.now() ? badge("expired", "bad") : when(expires_at);
  const actions = (key) => key.source === "config"
    ? badge("config file")
    : [button("Edit", () => edit(key), "small"), " ", button("Revoke", () => revoke(key), "small")];
  const columns = [
    { label: "Key", kind: "main", cell: name },
    { label: "Last used", kind: "minor", cell: (key) => when(key.last_used_at) },
    { label: "Expires", kind: "minor", cell: expiry },
    { label: "Actions", kind: "number", cell: actions },
  ];
  return card({ title: "Keys", action: button("Issue a key", () => issue(tenant), "primary") },
    keys.length
      ? table(columns, keys)
      : empty("No keys yet", note("Issue one for each app, to see its spend apart.")));
}

const keyPath = (key) => tenantPath(key.tenant, "keys", key.id);
const settingsIn = (values) => ({ name: values.name, limits: limitsIn(values, "limits") });

function keyFields(key) {
  return [
    field("Name", { name: "name", value: key?.name, maxlength: 256 }),
    limitFields("Limits of its own", "limits", key?.limits),
  ];
}

function issue(tenant) {
  async function submit(values) {
    const expires_at = values.expires ? Date.parse(values.expires) / 1000 : null;
    const body = { ...settingsIn(values), expires_at };
    showSecret((await write("POST", tenantPath(tenant, "keys"), body)).key);
  }
  formDialog("Issue a key", "Issue", submit,
    keyFields(), field("Expires (optional)", { name: "expires", type: "datetime-local" }));
}

function showSecret(secret) {
  const onfocus = (event) => event.target.select();
  const copy = button("Copy", async () => {
    await navigator.clipboard.writeText(secret);
    copy.textContent = "Copied";
  });
  const element = dialog("Copy the key now",
    note("The gateway keeps only its hash, so it cannot be shown again."),
    field("New key", { value: secret, readonly: true, class: "secret", onfocus }),
    h("div.actions",
      navigator.clipboard && copy, // browsers offer it only over HTTPS and on localhost
      button("Done", () => element.close(), "primary")));
  element.addEventListener("close", reload);
}

function edit(key) {
  async function submit(values) {
    await write("PATCH", keyPath(key), settingsIn(values));
    notify("Saved.");
    reload();
  }
  formDialog("Edit key", "Save", submit, keyFields(key));
}

function revoke(key) {
  async function submit() {
    await write("DELETE", keyPath(key));
    notify("The key is revoked.");
    reload();
  }
  formDialog("Revoke this key?", "Revoke", submit,
    h("p", "Apps that use ", h("strong", key.name || key.id), " stop working at once, for good."));
}
