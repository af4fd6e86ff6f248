// The queues, and one DataSource.

import { call } from "./api.js";
import { chart, sparkline } from "./chart.js";
import { h } from "./dom.js";
import { big, count, duration, plural, size } from "./format.js";
import {
  ago, card, command, empty, heading, listing, muted, none, sourceLink, subscriptionLinks,
  table, tabs, tag, tiles,
} from "./parts.js";
import { period } from "./period.js";
import { luwList, recordBrowser } from "./records.js";
import { to } from "./route.js";

export const backlogOf = (source) => big(source.pending?.records);
const backlogText = (source) => count(backlogOf(source));

function stateText(unfilled, awaitsSnapshot) {
  if (awaitsSnapshot) return "awaits snapshot";
  return unfilled ? "awaits setup" : "state";
}

const traits = ({ source, unfilled, awaitsSnapshot, waiting }) => [
  tag(source.process),
  source.keepState && tag(stateText(unfilled, awaitsSnapshot)),
  source.updateMode === "UPDATE_MODE_QUEUED" && tag(`${count(waiting?.records)} to collect`),
];

const holderLinks = ({ holders = [], heldBy }) => subscriptionLinks(holders, !heldBy);

function holderText(source) {
  if (source.pending?.luws) return h("div", { class: "names" }, holderLinks(source));
  return source.subscriptions || source.subscriptionsOutOfScope ? none() : muted("no subscription");
}

export const sourceColumns = (system) => [
  { title: "DataSource", cell: (source) => sourceLink(source.name) },
  { title: "Process", cell: traits },
  { title: "Backlog", number: true, cell: backlogText, sort: backlogOf },
  { title: "Trend", cell: (source) => sparkline(system.backlog(source)) },
  { title: "Clean-up waits for", cell: holderText },
  ...[["Retained", "records", count], ["Size", "bytes", size]].map(([title, member, text]) => ({
    title,
    number: true,
    cell: (source) => text(source.retained?.[member]),
    sort: (source) => big(source.retained?.[member]),
  })),
  {
    title: "Last push",
    number: true,
    cell: (source) => ago(source.headTime),
    sort: (source) => big(source.head),
  },
];

export const noSources = () =>
  empty("No DataSources yet", "Define one with ", command("source apply orders.toml"),
    ", then fill it with ", command("push orders orders.csv"), ".");

export const sourcesPage = ({ system }) => [
  heading("Queues"),
  system.sources.length ? listing("Queues", sourceColumns(system), system.sources) : noSources(),
];

export async function sourcePage(context) {
  const { system, route: { name, parameters } } = context;
  const { sources: [status] } = await call("ListSources", { system: system.name, source: name });
  const source = { ...status, name };
  const views = {
    Records: () => recordBrowser(context, source),
    LUWs: () => luwList(context, source),
    Fields: () => fieldList(source.source.fields),
  };
  const shown = Object.keys(views).find((title) => title === parameters.get("tab")) ?? "Records";
  return [
    heading(name, traits(source), muted(source.source.description)),
    sourceTiles(source),
    h("div", { class: "charts" },
      chart("Backlog", "records", system.backlog(source)),
      chart("Queued", "records/s", system.inflow(source))),
    tabs("contents", Object.keys(views).map((tab) =>
      [tab, to("sources", name, { tab, ...period() }), tab === shown])),
    await views[shown](),
  ];
}

function sourceTiles(source) {
  const { retained, subscriptions = [], subscriptionsOutOfScope = 0, source: { keepState, retention } } = source;
  return tiles(
    ["Backlog", backlogText(source),
      source.pending?.luws ? ["clean-up waits for ", holderLinks(source)] : "records"],
    ["Retained", count(retained?.records),
      [size(retained?.bytes), retention && `, retention ${duration(parseFloat(retention))}`]],
    ["Head", source.head ?? "0", source.headTime ? ["pushed ", ago(source.headTime)] : "nothing pushed"],
    ["State", keepState ? count(source.stateRows) : "–",
      keepState ? `rows, ${plural(source.correctedMismatches, "correction")}` : "not kept"],
    ["Subscriptions", count(subscriptions.length + subscriptionsOutOfScope),
      subscriptionLinks(subscriptions, subscriptionsOutOfScope > 0)]);
}

function fieldList(fields) {
  const flags = {
    key: "key", keyFigure: "key figure", selection: "selection", hidden: "hidden", inversion: "inversion",
  };
  return card("Fields", null, table("Fields", [
    { title: "Name", cell: (field) => field.name },
    { title: "Type", cell: (field) => field.type },
    { title: "Flags", cell: (field) => Object.entries(flags).map(([flag, text]) => field[flag] && tag(text)) },
    { title: "Unit", cell: (field) => field.unit ?? none() },
    {
      title: "Description",
      cell: ({ description }) => (description ? h("span", { class: "message" }, description) : none()),
    },
  ], fields));
}
