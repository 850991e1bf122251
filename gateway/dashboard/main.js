// Shows the view that the address names.

import { conversationView } from "./conversations/conversation.js";
import { conversationsView } from "./conversations/conversations.js";
import { header } from "./shell/header.js";
import { currentRoute, reload } from "./shell/route.js";
import { isAdmin, session } from "./shell/session.js";
import { signInView } from "./shell/sign-in.js";
import { applyTheme } from "./shell/theme.js";
import { settingsView } from "./tenants/settings.js";
import { tenantsView } from "./tenants/tenants.js";
import { spendView } from "./usage/spend.js";
import { fill } from "./widgets/dom.js";
import { button, empty, heading, problem } from "./widgets/widgets.js";

const VIEWS = {
  "sign-in": signInView,
  tenants: tenantsView,
  spend: spendView,
  conversations: conversationsView,
  conversation: conversationView,
  settings: settingsView,
};

const main = document.querySelector("main");
let newestRoute;

/** The route as this key may see it. The API enforces the same; this spares the refusals. */
function allowed({ view, params }) {
  if (!session()) return { view: "sign-in", params: {} };
  const tenant = session().tenant ?? params.tenant;
  if (!tenant) return { view: "tenants", params };
  const views = ["conversations", "conversation", isAdmin() && "settings"];
  return { view: views.includes(view) ? view : "spend", params: { ...params, tenant } };
}

async function show() {
  const route = (newestRoute = allowed(currentRoute()));
  document.querySelector("dialog")?.close();
  fill(document.querySelector("header"), header(route));
  main.ariaBusy = "true";
  const content = await VIEWS[route.view](route.params).catch(failure);
  if (route !== newestRoute) return; // a slow answer must not cover a later view
  fill(main, content).ariaBusy = null;
  const title = main.querySelector("h1");
  document.title = `${title.textContent} · Turnkeep`;
  (main.querySelector("[autofocus]") ?? title).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function failure(error) {
  return [
    heading(error.status === 404 ? "Not found" : "This view did not load"),
    empty(problem(error), button("Try again", reload)),
  ];
}

applyTheme();
addEventListener("hashchange", show);
show();
