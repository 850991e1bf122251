// The address says what is shown, as in #conversation?tenant=acme&id=7, so views can be shared.

export function currentRoute() {
  const [view, ...query] = location.hash.slice(1).split("?");
  return { view, params: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

/** Empty parameters are left out. */
export function withQuery(path, params = {}) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** The chosen days go along to every view, unless `params` names others. */
export function link(view, params) {
  const { start, end } = currentRoute().params;
  return withQuery(`#${view}`, { ...params, ...{ start, end, ...params } });
}

export const reload = () => dispatchEvent(new Event("hashchange"));

export function go(view, params) {
  const target = link(view, params);
  if (target === location.hash) history.replaceState(null, "");
  else history.pushState(null, "", target);
  reload();
}
