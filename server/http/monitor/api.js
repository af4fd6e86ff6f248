// The Admin service's listings, in Protobuf's JSON form: members with a default value are absent,
// and 64-bit numbers are strings.

const TOKEN = "deltaq-token";
const TIME_LIMIT_MS = 30_000;

let clockOffsetMs = 0;

/** The server answered, and said no. `reason` is one of the API's, such as NOT_OWNER. */
export class Refusal extends Error {
  constructor(reason, message) {
    super(message);
    this.reason = reason;
  }
}

/** The server did not answer. */
export class Silence extends Error {}

// The token lives as long as the tab, and never enters a URL.
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const signIn = (token) => sessionStorage.setItem(TOKEN, token);
export const signOut = () => sessionStorage.removeItem(TOKEN);

/** The server's time, so that a wrong clock in the browser falsifies no age. */
export const now = () => Date.now() + clockOffsetMs;

async function post(method, request, timeLimitMs) {
  try {
    const response = await fetch(`api/${method}`, {
      method: "POST",
      headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(timeLimitMs),
    });
    return [response, await response.text()];
  } catch (error) {
    throw new Silence(error.message);
  }
}

export async function call(method, request = {}, timeLimitMs = TIME_LIMIT_MS) {
  const [{ ok, status, headers }, text] = await post(method, request, timeLimitMs);
  const reason = headers.get("Deltaq-Reason");
  // A proxy answers in place of a server that is gone.
  if (status >= 500 && reason === null) throw new Silence(`HTTP ${status}`);
  clockOffsetMs = Date.parse(headers.get("Date")) - Date.now() || 0;
  if (!ok) throw new Refusal(reason, text.trim());
  return JSON.parse(text);
}

/** The `member` of every page of a listing. */
export async function listAll(method, member, request) {
  const items = [];
  let pageToken = "";
  do {
    const page = await call(method, { ...request, pageSize: 1000, pageToken });
    items.push(...(page[member] ?? []));
    pageToken = page.nextPageToken;
  } while (pageToken);
  return items;
}
