// The building blocks of every page.

import { h, svg } from "./dom.js";
import { count, duration, secondsSince, utc } from "./format.js";
import { currentRoute, here, shownSystem, to } from "./route.js";

const ROWS_A_PAGE = 50;
const NAMES_IN_VIEW = 5;

// Each light has a shape of its own, and a label, so that colour is never the only sign.
const SHAPES = {
  green: "M2 6.5 5 9.5 10 3",
  yellow: "M6 2 10.5 10h-9z",
  red: "M2.5 2.5l7 7m0-7-7 7",
  grey: "M2.5 6h7",
};

export const badge = ({ light, label }) =>
  h("span", { class: `badge ${light}` },
    svg("svg", { viewBox: "0 0 12 12", "aria-hidden": "true" }, svg("path", { d: SHAPES[light] })),
    label);

export const muted = (...content) => h("span", { class: "muted" }, content);
export const none = () => muted("–");
export const tag = (text) => h("span", { class: "tag" }, text);
export const code = (text) => h("code", {}, text);
export const link = (href, content, attributes) => h("a", { href, ...attributes }, content);
export const sourceLink = (name) => link(to("sources", name), name);
export const subscriptionLink = (name) => link(to("subscriptions", name), name);
export const commas = (items) => items.flatMap((item, index) => (index ? [", ", item] : [item]));

/** Links to the first few of some subscriptions. With `hasHidden`, there are others that the token may not see. */
export const subscriptionLinks = (names, hasHidden) => commas([
  ...names.slice(0, NAMES_IN_VIEW).map(subscriptionLink),
  names.length > NAMES_IN_VIEW && h("details", {}, h("summary", {}, `${count(names.length - NAMES_IN_VIEW)} more`),
    commas(names.slice(NAMES_IN_VIEW).map(subscriptionLink))),
  hasHidden && muted(`${names.length ? "others " : ""}outside this token's scope`),
].filter(Boolean));

export const ago = (time) => time
  ? h("time", { datetime: time, title: `${utc(time)} UTC` }, `${duration(secondsSince(time))} ago`)
  : none();

/** A command line for the source system on screen. */
export function command(words) {
  const system = shownSystem();
  return code(`deltaq ${system === "default" ? "" : `--system ${system} `}${words}`);
}

export const heading = (title, ...beside) =>
  h("div", { class: "heading" }, h("h1", { tabindex: -1 }, title), beside);

export const card = (title, beside, ...content) =>
  h("section", { class: "card" }, h("header", {}, h("h2", {}, title), beside), content);

export const empty = (title, ...advice) =>
  h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice));

/** Takes [label, value, note] for each tile. */
export const tiles = (...figures) =>
  h("dl", { class: "tiles" }, figures.map(([label, value, note]) =>
    h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, value), h("dd", {}, note))));

/** Takes [label, address, whether it is the current one] for each tab. */
export const tabs = (label, entries) =>
  h("nav", { class: "tabs", "aria-label": label }, entries.map(([text, href, current], index) =>
    link(href, text, { id: `${label}-${index}`, "aria-current": current && "page" })));

/** A column is { title, cell(row), number }. Only listing() takes notice of its sort(row). */
export function table(label, columns, rows, title = (column) => column.title) {
  const kind = (column) => ({ class: column.number && "number" });
  return h("div", { class: "scroller", role: "region", "aria-label": label },
    h("table", {},
      h("thead", {}, h("tr", {}, columns.map((column) =>
        h("th", { scope: "col", ...kind(column) }, title(column))))),
      h("tbody", {}, rows.map((row) =>
        h("tr", {}, columns.map((column) =>
          h("td", { ...kind(column), "data-title": [column.title].flat()[0] }, column.cell(row))))))));
}

export const largestFirst = (rows, figure) =>
  rows.map((row) => [figure(row), row]).sort(([a], [b]) => (a < b) - (a > b)).map(([, row]) => row);

/** A table of any length, with a filter on the rows' names, sorting and pages. */
export function listing(label, columns, rows) {
  const { parameters } = currentRoute();
  const filter = parameters.get("filter") ?? "";
  const order = columns.find((column) => column.sort && column.title === parameters.get("sort"));
  const matches = rows.filter((row) => row.name.toLowerCase().includes(filter.trim().toLowerCase()));
  const pages = Math.ceil(matches.length / ROWS_A_PAGE);
  const page = Math.max(1, Math.min(pages, parseInt(parameters.get("page")) || 1));
  const shown = (order ? largestFirst(matches, order.sort) : matches)
    .slice((page - 1) * ROWS_A_PAGE, page * ROWS_A_PAGE);

  const title = (column) => column.sort
    ? link(here({ sort: column === order ? null : column.title, page: null }),
      column === order ? `${column.title} ↓` : column.title, { id: `sort-${columns.indexOf(column)}` })
    : column.title;
  return h("section", { class: "card" },
    h("header", {}, filterBox(filter), muted(`${count(matches.length)} of ${count(rows.length)}`)),
    shown.length
      ? table(label, columns, shown, title)
      : empty("Nothing matches", `No name contains “${filter}”.`),
    pages > 1 && h("footer", {},
      muted(`Page ${page} of ${pages}`),
      page > 1 && button("previous", here({ page: page - 1 }), "Previous"),
      page < pages && button("next", here({ page: page + 1 }), "Next")));
}

export const button = (id, href, text) => link(href, text, { id, class: "button" });

/** A form that leads to this page with the parameters that `changesOf` makes of its values. */
export const form = (changesOf, ...content) =>
  h("form", {
    onsubmit(event) {
      event.preventDefault();
      location.hash = here({ ...changesOf(Object.fromEntries(new FormData(event.target))), cursor: null });
    },
  }, content);

const filterBox = (value) =>
  h("input", {
    id: "filter", type: "search", value, placeholder: "Filter by name  ( / )",
    "aria-label": "Filter by name", autocomplete: "off",
    oninput({ target }) {
      history.replaceState(null, "", here({ filter: target.value || null, page: null }));
      dispatchEvent(new Event("redraw"));
    },
  });
