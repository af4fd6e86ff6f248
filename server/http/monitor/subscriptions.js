// The subscriptions, and one of them with its requests.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { big, count, duration, enumName, plural, rangeText, secondsSince, size } from "./format.js";
import { severity } from "./health.js";
import { jobCard } from "./jobs.js";
import {
  ago, badge, card, command, commas, empty, heading, link, listing, none, sourceLink,
  subscriptionLink, table, tiles,
} from "./parts.js";
import { problemList } from "./problems.js";
import { requestList } from "./requests.js";
import { to } from "./route.js";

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

export async function subscriptionPage(context) {
  const { system, route: { name } } = context;
  const requests = await requestList(context);
  const status = system.subscriptions.find((each) => each.name === name);
  if (!status) return [heading(name), empty("It has just been created", "Its figures follow in a moment.")];
  const held = system.sources.filter((source) => source.holders?.includes(name));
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
    requests,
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
