// The address says what is shown, as in #conversation?tenant=acme&id=7, so views can be shared.

export function currentRoute() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Empty parameters are left out. */
export function withQuery(path, params = {}) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const link = (view, params) => withQuery(`#${view}`, params);
export const reload = () => dispatchEvent(new Event("hashchange"));

export function go(view, params) {
  const target = link(view, params);
  if (target !== location.hash) history.pushState(null, "", target);
  reload();
}
