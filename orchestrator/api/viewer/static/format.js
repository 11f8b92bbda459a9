export const number = (value) => value.toLocaleString("en-US");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const shortId = (id) => id.slice(0, 8);
export const secondsBetween = (from, to) => (new Date(to) - new Date(from)) / 1000;
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const callsText = (calls) => calls.map(([node, n]) => (n > 1 ? `${node} ×${number(n)}` : node)).join(", ");

export function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 0.9995) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
  return `${Math.floor(whole / 86400)} d ${Math.floor((whole % 86400) / 3600)} h`;
}

export function dollars(usd) {
  if (usd == null) return "unknown";
  const digits = usd > 0 && usd < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return usd.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

/** A call with no known price must not look free. */
export function cost({ spent_usd, unpriced_calls }) {
  if (!unpriced_calls) return dollars(spent_usd);
  return spent_usd ? `over ${dollars(spent_usd)}` : "unknown";
}

export function moment(when) {
  const date = new Date(when);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(
    undefined,
    isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" },
  );
}
