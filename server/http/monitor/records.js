// The record browser, a key's history, and the list of LUWs.

import { Refusal, call } from "./api.js";
import { h } from "./dom.js";
import { netEffectColumn, withNetEffects } from "./effects.js";
import { OPERATORS, big, count, duration, plural, rangeText, shortened, size, utc } from "./format.js";
import { asChanges, asImages, isBeforeImage, keyOf, modeOf } from "./images.js";
import { button, empty, form, link, muted, none, subscriptionLinks, table, tabs, tag } from "./parts.js";
import { hasPeriod, periodForm, timeRange } from "./period.js";
import { currentRoute, here, to } from "./route.js";
import { changeCell, keyText, valueCell } from "./values.js";

const PAGE_SIZE = 100;
// A search for rare records stops after this many short pages, and offers to go on.
const CALLS_A_PAGE = 20;
// A search is repeated only after this many times as long as it took, so that an open page cannot tire the server.
const REST_FACTOR = 10;
const LONGEST_SEARCH_MS = 6000;
const OLD_SEARCH_MS = 2000;
// The server cuts longer values, and adds their size and checksum, so changes still show.
const MAX_VALUE_BYTES = 64 * 1024;

/** A filter in the address is FIELD,OPTION,LOW,HIGH, each part encoded. */
function rangeOf(filter) {
  const [field, option, low, high] = filter.split(",").map(decodeURIComponent);
  return { field, option: `OPTION_${option}`, low, high };
}

async function readRecords(request) {
  const found = { fields: [], records: [], nextPageToken: request.pageToken };
  for (let calls = 0; calls < CALLS_A_PAGE; ++calls) {
    const missing = PAGE_SIZE - found.records.length;
    if (missing <= 0 && !isBeforeImage(found.records.at(-1))) break;
    const page = await call("ListRecords",
      { ...request, pageSize: Math.max(missing, 1), pageToken: found.nextPageToken });
    found.fields = page.fields ?? found.fields;
    found.records.push(...(page.records ?? []));
    found.nextPageToken = page.nextPageToken;
    if (!page.nextPageToken) break;
  }
  return found;
}

/** The latest result of a search, with its age. */
async function search({ once }, request) {
  const last = await once("records", () => ({ repeatTime: 0 }));
  const start = performance.now();
  if (start >= last.repeatTime) {
    last.found = await readRecords(request).catch((error) => {
      if (error instanceof Refusal) return { refusal: error };
      throw error;
    });
    last.time = performance.now();
    last.repeatTime = last.time + REST_FACTOR * Math.min(last.time - start, LONGEST_SEARCH_MS);
  }
  return { ...last.found, ageMs: performance.now() - last.time };
}

export async function recordBrowser(context, source) {
  const { system, route: { parameters } } = context;
  const raw = parameters.get("view") === "images";
  const request = {
    ...pageRequest(system, source),
    maxValueBytes: MAX_VALUE_BYTES,
    key: parameters.getAll("key"),
    selections: parameters.getAll("where").map(rangeOf),
    allSelections: true,
    selectUnnegated: !raw,
  };
  const found = await search(context, request);
  return h("section", { class: "card" },
    h("header", {}, filterForm(source.source.fields), tabs("view", [
      ["Differences", here({ view: null }), !raw],
      ["Images", here({ view: "images" }), raw],
    ])),
    h("header", {}, periodForm(), positionForm(source)),
    chips(request, found),
    found.records?.length
      ? recordTable(source, found, { raw, isHistory: request.key.length > 0 })
      : noRecords(source, request, found),
    pager(found));
}

function pageRequest(system, source) {
  const { parameters } = currentRoute();
  const from = /^\d+$/.test(parameters.get("from")) ? big(parameters.get("from")) : 0n;
  return {
    system: system.name,
    source: source.name,
    after: String(from > 0n ? from - 1n : 0n),
    time: timeRange(),
    pageToken: parameters.get("cursor") ?? "",
  };
}

function noRecords(source, request, { refusal, nextPageToken }) {
  if (refusal) return empty("The server refused this search", refusal.message);
  if (nextPageToken) return empty("Nothing so far", "Next searches further in the queue.");
  if (request.key.length || request.selections.length || request.after !== "0" || hasPeriod()) {
    return empty("No retained record matches", "Remove a filter, or choose an earlier time or position.");
  }
  return source.purgedThrough
    ? empty("The queue is empty", `Records up to position ${source.purgedThrough} are cleaned up.`)
    : empty("No records yet", "They appear here once a producer has pushed them.");
}

function pager({ nextPageToken }) {
  const later = currentRoute().parameters.has("cursor");
  return (later || Boolean(nextPageToken)) && h("footer", {},
    later && button("first", here({ cursor: null }), "First"),
    nextPageToken && button("next", here({ cursor: nextPageToken }), "Next"));
}

function filterForm(fields) {
  const add = ({ field, option, low, high }) => {
    const parts = [field, option, low, ["BT", "NB"].includes(option) ? high : ""];
    return { where: [...currentRoute().parameters.getAll("where"), parts.map(encodeURIComponent).join()] };
  };
  return form(add,
    h("select", { name: "field", "aria-label": "Field" }, fields.map(({ name }) => h("option", {}, name))),
    h("select", { name: "option", "aria-label": "Comparison" },
      Object.entries(OPERATORS).map(([value, text]) => h("option", { value }, text))),
    h("input", { id: "filter", name: "low", "aria-label": "Value", placeholder: "Value  ( / )" }),
    h("input", { name: "high", "aria-label": "Upper value", placeholder: "and" }),
    h("button", { id: "add-filter" }, "Add filter"));
}

const positionForm = (source) =>
  form(({ from }) => ({ from: from || null }),
    h("input", {
      id: "from", name: "from", value: currentRoute().parameters.get("from"), inputmode: "numeric",
      pattern: "\\d{1,19}", "aria-label": "From position", placeholder: "From position",
    }),
    source.head && button("latest", here({ from: source.head, cursor: null }), "Latest"));

function chips({ key, selections }, { ageMs }) {
  const filters = currentRoute().parameters.getAll("where");
  const chip = (text, changes) =>
    link(here({ ...changes, cursor: null }), `${text} ×`, { class: "chip", "aria-label": `Remove ${text}` });
  return h("div", { class: "chips" },
    key.length > 0 && chip(`History of key ${key.map(shortened).join(" / ")}`, { key: null }),
    selections.map((range, index) =>
      chip(rangeText(range), { where: filters.filter((_, other) => other !== index) })),
    ageMs > OLD_SEARCH_MS && muted(`This search is slow, and was last run ${duration(ageMs / 1000)} ago.`));
}

function fieldColumns(source, fields) {
  return fields.map((field, index) => ({
    title: [field.name, field.key && tag("key"), field.hidden && tag("hidden")],
    number: /^(int|decimal|float)/.test(field.type),
    cell: ({ record, before, values }) => (field.key
      ? link(to("sources", source.name, { key: keyOf(fields, record) }), keyText(values[index]),
        { title: "History of this key" })
      : valueCell(field, before?.[index], values[index])),
  }));
}

function confirmedByCell(source, { confirmedBy }) {
  if (confirmedBy.length) return h("div", { class: "names" }, subscriptionLinks(confirmedBy));
  return source.subscriptionsOutOfScope && !source.subscriptions ? subscriptionLinks([], true) : none();
}

function recordTable(source, { fields, records }, { raw, isHistory }) {
  return table("Records", [
    { title: "Position", number: true, cell: ({ record }) => record.position },
    {
      title: raw ? "Mode" : "Change",
      cell: ({ record, kind }) =>
        h("span", { class: `tag ${kind.toLowerCase()}` }, raw ? `${modeOf(record)} ${kind}` : kind),
    },
    ...(isHistory && !raw
      ? [{ title: "Values", cell: (change) => changeCell(fields, change) }]
      : fieldColumns(source, fields)),
    { title: "Pushed (UTC)", cell: ({ record }) => muted(utc(record.time)) },
    { title: "LUW name", cell: ({ record }) => luwName(record.luwName) },
    { title: "Confirmed by", cell: (entry) => confirmedByCell(source, entry) },
  ], raw ? asImages(records) : asChanges(fields, records));
}

const luwName = (name) => (name ? valueCell({}, undefined, name) : none());

export async function luwList(context, source) {
  const request = pageRequest(context.system, source);
  const page = await call("ListLuws", { ...request, pageSize: PAGE_SIZE });
  const fields = JSON.stringify(source.source.fields.filter(({ keyFigure }) => keyFigure));
  const luws = await withNetEffects(context, page.luws ?? [], (luw) => luw.position + fields, async (missing) => {
    const after = String(big(missing[0].position) - 1n);
    const summed = await call("ListLuws",
      { ...request, after, pageToken: "", pageSize: missing.length, netEffects: true });
    return summed.luws ?? [];
  });
  const recordsFrom = (from) => link(to("sources", source.name, { from }), from);
  const columns = [
    { title: "Position", number: true, cell: (luw) => recordsFrom(luw.position) },
    { title: "Name", cell: (luw) => luwName(luw.name) },
    { title: "Pushed (UTC)", cell: (luw) => utc(luw.time) },
    { title: "Records", number: true, cell: (luw) => count(luw.records) },
    { title: "Size", number: true, cell: (luw) => size(luw.bytes) },
    netEffectColumn({ withSources: false }),
    {
      title: "Notes",
      cell: (luw) => [
        luw.snapshot && tag("snapshot"),
        luw.reverses && tag(`reverses ${luw.reverses}`),
        luw.waiting && tag("waits for a collective run"),
      ],
    },
  ];
  return h("section", { class: "card" },
    h("header", {}, periodForm(), positionForm(source), muted(`${plural(source.retained?.luws, "LUW")} retained`)),
    luws.length ? table("LUWs", columns, luws) : empty("No LUWs here", "None is retained for this time or position."),
    pager(page));
}
