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

// The token lives as long as the tab, and never enters a URL.
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const signIn = (token) => sessionStorage.setItem(TOKEN, token);
export const signOut = () => sessionStorage.removeItem(TOKEN);

/** The server's time, so that a wrong clock in the browser falsifies no age. */
export const now = () => Date.now() + clockOffsetMs;

export async function call(method, request = {}) {
  const response = await fetch(`api/${method}`, {
    method: "POST",
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(TIME_LIMIT_MS),
  });
  clockOffsetMs = Date.parse(response.headers.get("Date")) - Date.now() || 0;
  if (!response.ok) {
    throw new Refusal(response.headers.get("Deltaq-Reason"), (await response.text()).trim());
  }
  return response.json();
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
