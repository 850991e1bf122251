// Figures as people read them. Exact amounts are in the CSV files and the API.

const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
const dollars = { style: "currency", currency: "USD" };
const inCents = formatter(dollars);
const belowCents = formatter({ ...dollars, maximumSignificantDigits: 2 });

export const count = formatter({});
export const compact = formatter({ notation: "compact", maximumFractionDigits: 1 });
export const callUsd = formatter({ ...dollars, minimumFractionDigits: 6 });
export const percent = formatter({ style: "percent" });
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** A sum below one cent must not read as nothing. */
export function usd(amount) {
  const value = Number(amount);
  return value && Math.abs(value) < 0.01 ? belowCents(value) : inCents(value);
}

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  return date.toLocaleString("en-US", { year, month: "short", day: "numeric", ...time });
}

export const clock = (date) => date.toLocaleTimeString("en-US", { hourCycle: "h23" });

/** A billing day (2026-12-25) or month (2026-12), whatever the browser's time zone. */
export function period(name) {
  const parts = name.length > 7 ? { day: "numeric" } : { year: "numeric" };
  return new Date(name).toLocaleDateString("en-US", { timeZone: "UTC", month: "short", ...parts });
}
