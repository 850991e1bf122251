// The key lasts as long as the tab. It is never in a cookie, so no other site can make use of it.

const NAME = "turnkeep.session";

/** `{ key, tenant }` or null. The admin's has no tenant. */
export const session = () => JSON.parse(sessionStorage.getItem(NAME));
export const isAdmin = () => !session().tenant;

export function beginSession(key, tenant) {
  sessionStorage.setItem(NAME, JSON.stringify({ key, tenant }));
}

export function endSession() {
  sessionStorage.removeItem(NAME);
}
