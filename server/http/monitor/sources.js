// The queues, and one DataSource.

import { call } from "./api.js";
import { chart, sparkline } from "./chart.js";
import { h } from "./dom.js";
import { big, count, duration, plural, size } from "./format.js";
import {
  ago, card, command, commas, empty, heading, listing, muted, none, sourceLink, subscriptionLink,
  table, tabs, tag, tiles,
} from "./parts.js";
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

function holderText(source) {
  if (source.heldBy) return subscriptionLink(source.heldBy);
  return source.subscriptions ? none() : muted("no subscription");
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
  const { system, route: { name, parameters }, once } = context;
  const definition = await once("fields", () => call("ListSources", { system: system.name, source: name }));
  const source = system.sources.find((each) => each.name === name) ?? { ...definition.sources[0], name };
  const { fields } = definition.sources[0].source;
  const views = {
    Records: () => recordBrowser(context, source, fields),
    LUWs: () => luwList(context, source),
    Fields: () => fieldList(fields),
  };
  const shown = Object.keys(views).find((title) => title === parameters.get("tab")) ?? "Records";
  return [
    heading(name, traits(source), muted(source.source.description)),
    sourceTiles(source),
    h("div", { class: "charts" },
      chart("Backlog", "records", system.backlog(source)),
      chart("Queued", "records/s", system.inflow(source))),
    tabs("contents", Object.keys(views).map((tab) => [tab, to("sources", name, { tab }), tab === shown])),
    await views[shown](),
  ];
}

function sourceTiles(source) {
  const { retained, subscriptions = [], source: { keepState, retention } } = source;
  return tiles(
    ["Backlog", backlogText(source),
      source.heldBy ? ["clean-up waits for ", subscriptionLink(source.heldBy)] : "records"],
    ["Retained", count(retained?.records),
      [size(retained?.bytes), retention && `, retention ${duration(parseFloat(retention))}`]],
    ["Head", source.head ?? "0", source.headTime ? ["pushed ", ago(source.headTime)] : "nothing pushed"],
    ["State", keepState ? count(source.stateRows) : "–",
      keepState ? `rows, ${plural(source.correctedMismatches, "correction")}` : "not kept"],
    ["Subscriptions", count(subscriptions.length), commas(subscriptions.map(subscriptionLink))]);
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
    { title: "Description", cell: (field) => field.description ?? none() },
  ], fields));
}
