// The subscriptions, and one of them with its requests.

import { call } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { big, count, duration, enumName, plural, rangeText, secondsSince, size } from "./format.js";
import { requestHealth, severity } from "./health.js";
import { jobCard } from "./jobs.js";
import {
  ago, badge, button, card, command, commas, empty, heading, link, listing, none, sourceLink,
  subscriptionLink, table, tiles,
} from "./parts.js";
import { problemList } from "./problems.js";
import { here, to } from "./route.js";

const REQUESTS_A_PAGE = 25;

const lagOf = (status) => secondsSince(status.oldestPendingTime);
const lagText = (status) => (status.oldestPendingTime ? duration(lagOf(status)) : "–");
const pointerText = (status) => (status.initialized ? status.pointer ?? "0" : "–");

export const subscriptionColumns = [
  { title: "Subscription", cell: (status) => subscriptionLink(status.name) },
  { title: "Status", cell: (status) => badge(status.health), sort: (status) => severity(status.health) },
  {
    title: "DataSources",
    cell: ({ subscription: { sources } }) => (sources.length > 3
      ? plural(sources.length, "DataSource")
      : commas(sources.map(({ source }) => sourceLink(source)))),
  },
  { title: "Pointer", number: true, cell: pointerText },
  ...[["Pending LUWs", "luws"], ["Pending records", "records"]].map(([title, member]) => ({
    title,
    number: true,
    cell: (status) => count(status.pending?.[member]),
    sort: (status) => big(status.pending?.[member]),
  })),
  { title: "Lag", number: true, cell: lagText, sort: lagOf },
  { title: "Last confirmed", number: true, cell: (status) => ago(status.confirmTime) },
];

export const noSubscriptions = ({ sources }) => (sources.some((source) => source.subscriptionsOutOfScope)
  ? empty("The subscriptions are outside this token's scope", "Sign out to use another token.")
  : empty("No subscriptions yet", "Create one with ", command("subscribe NAME SOURCE"), "."));

export const subscriptionsPage = ({ system }) => [
  heading("Subscriptions"),
  system.subscriptions.length
    ? listing("Subscriptions", subscriptionColumns, system.subscriptions)
    : noSubscriptions(system),
];

export async function subscriptionPage({ system, route: { name, parameters } }) {
  const request = { system: system.name, subscription: name };
  const pageToken = parameters.get("cursor") ?? "";
  const page = await call("ListRequests", { ...request, pageSize: REQUESTS_A_PAGE, pageToken });
  const status = system.subscriptions.find((each) => each.name === name);
  if (!status) return [heading(name), empty("It has just been created", "Its figures follow in a moment.")];
  const held = system.sources.filter((source) => source.heldBy === name);
  return [
    heading(name, badge(status.health)),
    problemList(status.problems),
    tiles(
      ["Pending", count(status.pending?.records),
        `records in ${plural(status.pending?.luws, "LUW")}, ${size(status.pending?.bytes)}`],
      ["Lag", lagText(status), "age of the oldest pending LUW"],
      ["Pointer", pointerText(status),
        status.confirmTime ? ["confirmed ", ago(status.confirmTime)] : "no init confirmed"],
      ["Holds up clean-up of", plural(held.length, "queue"), commas(held.map((each) => sourceLink(each.name)))]),
    status.job && jobCard(status.job.job.kind === "KIND_PIPELINE" ? "Pipeline" : "Loader", status.job),
    h("div", { class: "charts" }, chart("Backlog", "records", system.backlog({ name })), deliveries(status)),
    card("Requests", null,
      page.requests
        ? table("Requests", requestColumns, page.requests)
        : empty("No requests yet", command(`load ${name} …`), " or ", command(`pull ${name}`), " opens the init."),
      h("footer", {},
        pageToken !== "" && button("first", here({ cursor: null }), "Newest"),
        page.nextPageToken && button("next", here({ cursor: page.nextPageToken }), "Older"))),
  ].filter(Boolean);
}

function deliveries({ subscription, pointer }) {
  const pending = ({ source }) => to("sources", source, { from: big(pointer) + 1n });
  return card("Receives", null, table("DataSources", [
    { title: "DataSource", cell: ({ source }) => sourceLink(source) },
    { title: "Images", cell: ({ images }) => (images ? enumName(images) : "native") },
    { title: "Fields", cell: ({ fields }) => fields?.join(", ") ?? "all" },
    { title: "Selections", cell: ({ selections }) => selections?.map(rangeText).join("; ") ?? none() },
    { title: "Pending", cell: (subscribed) => link(pending(subscribed), "Browse") },
  ], subscription.sources));
}

function positionsOf({ start, end }) {
  const [first, last] = [big(start?.position) + 1n, big(end?.position)];
  if (!start) return `up to ${last}`;
  return first < last ? `${first} – ${last}` : String(last);
}

const requestColumns = [
  { title: "Request", cell: (request) => request.id },
  { title: "Status", cell: (request) => badge(requestHealth(request)) },
  { title: "Mode", cell: (request) => enumName(request.mode) },
  { title: "Positions", number: true, cell: positionsOf },
  { title: "Records", number: true, cell: (request) => count(request.totals?.records) },
  { title: "Attempt", number: true, cell: (request) => count(request.attempt) },
  { title: "Opened", number: true, cell: (request) => ago(request.openTime) },
  { title: "Message", cell: ({ message }) => (message ? h("span", { class: "message" }, message) : none()) },
];
