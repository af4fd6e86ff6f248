// A subscription's requests, newest first.

import { call } from "./api.js";
import { h } from "./dom.js";
import { netEffectColumn, withNetEffects } from "./effects.js";
import { big, count, enumName, utc } from "./format.js";
import { requestHealth } from "./health.js";
import { badge, button, card, command, empty, none, table } from "./parts.js";
import { hasPeriod, periodForm, timeRange } from "./period.js";
import { here } from "./route.js";

const REQUESTS_A_PAGE = 25;

function positionsOf({ start, end }) {
  const [first, last] = [big(start?.position) + 1n, big(end?.position)];
  if (!start) return `up to ${last}`;
  return first < last ? `${first} – ${last}` : String(last);
}

const columns = (withSources) => [
  { title: "Request", cell: (request) => request.id },
  { title: "Status", cell: (request) => badge(requestHealth(request)) },
  { title: "Mode", cell: (request) => enumName(request.mode) },
  { title: "Positions", number: true, cell: positionsOf },
  { title: "Records", number: true, cell: (request) => count(request.totals?.records) },
  { title: "Attempt", number: true, cell: (request) => count(request.attempt) },
  { title: "Opened (UTC)", cell: (request) => utc(request.openTime) },
  netEffectColumn({ withSources }),
  { title: "Message", cell: ({ message }) => (message ? h("span", { class: "message" }, message) : none()) },
];

/** A request has no effect while it is prepared, or once it is cancelled. */
const effectKey = ({ id, state }) => (/PREPARING|CANCELLED/.test(state) ? `${id} ${state}` : id);

function timeOf(requests) {
  const times = requests.map(({ openTime }) => Date.parse(openTime));
  return { since: new Date(Math.min(...times)), until: new Date(Math.max(...times) + 1) };
}

function noRequests(name) {
  if (hasPeriod()) return empty("No request was opened in this time", "The server keeps only the latest requests.");
  return empty("No requests yet", command(`load ${name} …`), " or ", command(`pull ${name}`), " opens the init.");
}

/** The card with the requests of the subscription that the address names. */
export async function requestList(context) {
  const { system, route: { name, parameters } } = context;
  const pageToken = parameters.get("cursor") ?? "";
  const list = (more) =>
    call("ListRequests", { system: system.name, subscription: name, pageSize: REQUESTS_A_PAGE, pageToken, ...more });
  const page = await list({ time: timeRange() });
  const requests = await withNetEffects(context, page.requests ?? [], effectKey,
    async (missing) => (await list({ time: timeOf(missing), netEffects: true })).requests ?? []);
  const sources = new Set([
    ...system.subscriptions.find((each) => each.name === name)?.subscription.sources ?? [],
    ...requests.flatMap(({ netEffect }) => netEffect?.totals ?? []),
  ].map(({ source }) => source));
  return card("Requests", periodForm(),
    requests.length ? table("Requests", columns(sources.size > 1), requests) : noRequests(name),
    h("footer", {},
      pageToken !== "" && button("first", here({ cursor: null }), "Newest"),
      page.nextPageToken && button("next", here({ cursor: page.nextPageToken }), "Older")));
}
