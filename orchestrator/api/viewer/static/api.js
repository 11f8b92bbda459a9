// Requests, polling and addresses. The key stays in this tab, and travels only in a header.

const KEY = "orchestrator-key";

export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => (value ? sessionStorage.setItem(KEY, value) : sessionStorage.removeItem(KEY)),
};

/** Tells the page of "unauthenticated", "trouble" and "overview". */
export const news = new EventTarget();
export const announce = (name, detail) => news.dispatchEvent(new CustomEvent(name, { detail }));

/** A tag for templates: what is put into the path stays one segment. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function withQuery(address, query) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== "")));
  return text ? `${address}?${text}` : address;
}

/** A number that `mustKeep` picks keeps its digits, which JavaScript would round or respell. */
export function parse(text, mustKeep) {
  return JSON.parse(text, (_, value, { source } = {}) =>
    typeof value === "number" && source && mustKeep(value, source) ? JSON.rawJSON(source) : value,
  );
}

const isLongInteger = (value, source) => !Number.isSafeInteger(value) && /^-?\d+$/.test(source);

async function request(address, options) {
  const headers = { "content-type": "application/json", ...(key.get() && { "x-api-key": key.get() }) };
  let response, text;
  try {
    response = await fetch(address, { ...options, headers, cache: "no-store" });
    text = await response.text();
  } catch {
    throw Object.assign(new Error("The API does not answer."), { status: 503 });
  }
  if (response.ok) return /[:,[]-?\d{16}/.test(text) ? parse(text, isLongInteger) : JSON.parse(text);
  const isOurs = response.headers.get("content-type") === "application/json";
  const detail = isOurs ? JSON.parse(text).detail : `The API answered with status ${response.status}.`;
  if (response.status === 401) announce("unauthenticated", detail);
  throw Object.assign(new Error(detail), { status: response.status });
}

export const get = (address, query = {}, signal) => request(withQuery(address, query), { signal });
export const post = (address, body = {}) => request(address, { method: "POST", body: JSON.stringify(body) });

/**
 * Calls `look` until `signal` aborts, while the tab is in view. `look` returns the milliseconds until the next call.
 * An outage is announced and outlasted; any other error goes to `refused`. Returns a function that looks at once.
 */
export function poll(signal, look, refused) {
  let wake, isWanted;
  const now = () => ((isWanted = true), wake?.());
  document.addEventListener("visibilitychange", now, { signal });
  signal.addEventListener("abort", now);
  (async () => {
    while (!signal.aborted) {
      let delay = 2000;
      isWanted = false;
      try {
        delay = await look();
      } catch (error) {
        if (signal.aborted) return;
        if (!(error.status >= 500)) return refused(error);
        announce("trouble", error.message);
      }
      if (isWanted) continue;
      await new Promise((resolve) => {
        wake = resolve;
        if (delay < Infinity && !document.hidden) setTimeout(resolve, delay);
      });
    }
  })();
  return now;
}
