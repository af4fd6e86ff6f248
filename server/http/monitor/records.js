// The record browser, a key's history, and the list of LUWs. None of them refreshes by itself.

import { Refusal, call } from "./api.js";
import { h } from "./dom.js";
import { OPERATORS, big, count, plural, rangeText, size, utc } from "./format.js";
import { asChanges, asImages, difference, isBeforeImage, keyOf, modeOf } from "./images.js";
import { button, commas, empty, link, muted, none, subscriptionLink, table, tabs, tag } from "./parts.js";
import { currentRoute, here, to } from "./route.js";

const PAGE_SIZE = 100;
// A search for rare records stops after this many short pages, and offers to go on.
const CALLS_A_PAGE = 20;
const LONG_VALUE = 120;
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

export async function recordBrowser({ system, route: { parameters }, once }, source, fields) {
  const request = {
    ...pageRequest(system, source),
    maxValueBytes: MAX_VALUE_BYTES,
    key: parameters.getAll("key"),
    selections: parameters.getAll("where").map(rangeOf),
  };
  const found = await once("records", () => readRecords(request)).catch((error) => {
    if (error instanceof Refusal) return { refusal: error };
    throw error;
  });
  const raw = parameters.get("view") === "images";
  return h("section", { class: "card" },
    h("header", {}, filterForm(fields), positionForm(source), tabs("view", [
      ["Differences", here({ view: null }), !raw],
      ["Images", here({ view: "images" }), raw],
    ])),
    chips(request),
    found.records?.length ? recordTable(source, found, raw) : noRecords(source, request, found),
    pager(found));
}

function pageRequest(system, source) {
  const { parameters } = currentRoute();
  const from = /^\d+$/.test(parameters.get("from")) ? big(parameters.get("from")) : 0n;
  return {
    system: system.name,
    source: source.name,
    after: String(from > 0n ? from - 1n : 0n),
    pageToken: parameters.get("cursor") ?? "",
  };
}

function noRecords(source, request, { refusal, nextPageToken }) {
  if (refusal) return empty("The server refused this search", refusal.message);
  if (nextPageToken) return empty("Nothing so far", "Next searches further in the queue.");
  if (request.key.length || request.selections.length || request.after !== "0") {
    return empty("No retained record matches", "Remove a filter, or start at an earlier position.");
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

/** A form that leads to this page with the parameters that `changesOf` makes of its values. */
const form = (changesOf, ...content) =>
  h("form", {
    onsubmit(event) {
      event.preventDefault();
      location.hash = here({ ...changesOf(Object.fromEntries(new FormData(event.target))), cursor: null });
    },
  }, content);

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

function chips({ key, selections }) {
  const filters = currentRoute().parameters.getAll("where");
  const chip = (text, changes) =>
    link(here({ ...changes, cursor: null }), `${text} ×`, { class: "chip", "aria-label": `Remove ${text}` });
  return h("div", { class: "chips" },
    key.length > 0 && chip(`History of key ${key.join(" / ")}`, { key: null }),
    selections.map((range, index) =>
      chip(rangeText(range), { where: filters.filter((_, other) => other !== index) })));
}

function valueText(value) {
  if (value === null) return h("i", { class: "muted" }, "null");
  const text = (content) => h("bdi", { class: "value" }, content);
  return value.length > LONG_VALUE
    ? h("details", {}, h("summary", {}, text(`${value.slice(0, LONG_VALUE / 3)}…`)), text(value))
    : text(value);
}

function valueCell(field, before, value) {
  if (before === undefined || before === value) return valueText(value);
  return h("span", { class: "difference" },
    h("del", {}, valueText(before)), " → ", h("ins", {}, valueText(value)),
    field.keyFigure && h("small", {}, difference(before, value)));
}

function recordTable(source, { fields, records }, raw) {
  const fieldColumns = fields.map((field, index) => ({
    title: [field.name, field.key && tag("key"), field.hidden && tag("hidden")],
    number: /^(int|decimal|float)/.test(field.type),
    cell({ record, before, values }) {
      const content = valueCell(field, before?.[index], values[index]);
      if (!field.key) return content;
      const history = to("sources", source.name, { key: keyOf(fields, record) });
      return link(history, content, { title: "History of this key" });
    },
  }));
  return table("Records", [
    { title: "Position", number: true, cell: ({ record }) => record.position },
    {
      title: raw ? "Mode" : "Change",
      cell: ({ record, kind }) =>
        h("span", { class: `tag ${kind.toLowerCase()}` }, raw ? `${modeOf(record)} ${kind}` : kind),
    },
    ...fieldColumns,
    { title: "Pushed (UTC)", cell: ({ record }) => muted(utc(record.time)) },
    { title: "LUW name", cell: ({ record }) => record.luwName ?? none() },
    {
      title: "Confirmed by",
      cell: ({ record }) => (record.confirmedBy ? commas(record.confirmedBy.map(subscriptionLink)) : none()),
    },
  ], raw ? asImages(records) : asChanges(fields, records));
}

export async function luwList({ system, once }, source) {
  const page = await once("luws", () =>
    call("ListLuws", { ...pageRequest(system, source), pageSize: PAGE_SIZE }));
  const recordsFrom = (from) => link(to("sources", source.name, { from }), from);
  const columns = [
    { title: "Position", number: true, cell: (luw) => recordsFrom(luw.position) },
    { title: "Name", cell: (luw) => luw.name ?? none() },
    { title: "Pushed (UTC)", cell: (luw) => utc(luw.time) },
    { title: "Records", number: true, cell: (luw) => count(luw.records) },
    { title: "Size", number: true, cell: (luw) => size(luw.bytes) },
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
    h("header", {}, positionForm(source), muted(`${plural(source.retained?.luws, "LUW")} retained`)),
    page.luws ? table("LUWs", columns, page.luws) : empty("No LUWs here", "None is retained from this position on."),
    pager(page));
}
