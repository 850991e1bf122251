// For the admin: one tenant's keys, limits and access.

import { get, tenantPath, write } from "../shell/api.js";
import { h } from "../widgets/dom.js";
import { checkbox, field, form } from "../widgets/forms.js";
import { card, heading, notify } from "../widgets/widgets.js";
import { keysCard } from "./keys.js";
import { limitFields, limitsIn } from "./limits.js";

export async function settingsView({ tenant }) {
  const [settings, keys] = await Promise.all([
    get(tenantPath(tenant)),
    get(tenantPath(tenant, "keys")),
  ]);
  const isFixed = settings.source === "config";
  return [
    heading("Keys and limits", "Every worker obeys a change within a second."),
    keysCard(tenant, keys.data),
    card({ title: "Limits and access" },
      isFixed && h("p.caveat", "This tenant comes from the config file. Change it there."),
      h("fieldset", { disabled: isFixed }, settingsForm(settings))),
  ];
}

function settingsForm(settings) {
  // An empty list allows no model, which an empty field cannot say; so only an edit is sent.
  let savedModels = settings.models?.join(", ") ?? "";
  async function save(values) {
    const models = values.models.split(",").map((name) => name.trim()).filter(Boolean);
    await write("PATCH", tenantPath(settings.id), {
      name: values.name,
      ...(values.models !== savedModels && { models: models.length ? models : null }),
      show_cost: values.show_cost,
      suspended: values.suspended,
      limits: limitsIn(values, "limits"),
      user_limits: limitsIn(values, "user_limits"),
    });
    savedModels = values.models;
    notify("Saved.");
  }
  const placeholder = settings.models?.length === 0 ? "None" : "All. For example: gpt-*, small";
  return form("Save", save,
    h("div.halves",
      field("Name", { name: "name", value: settings.name, maxlength: 256 }),
      field("Allowed models", { name: "models", value: savedModels, placeholder })),
    limitFields("The whole tenant", "limits", settings.limits),
    limitFields("Each end user", "user_limits", settings.user_limits),
    checkbox("Show dollar figures to this tenant's keys", "show_cost", settings.show_cost),
    checkbox("Suspended: refuse its keys", "suspended", settings.suspended));
}
