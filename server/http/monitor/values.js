// A record's values on screen. However long they are, they take little room until the reader opens them.

import { h } from "./dom.js";
import { shortened } from "./format.js";
import { difference } from "./images.js";
import { muted } from "./parts.js";

const LONG_VALUE = 120;

const text = (content) => h("bdi", { class: "value" }, content);

function valueText(value) {
  if (value === null) return h("i", { class: "muted" }, "null");
  return value.length > LONG_VALUE || /[\n\r]/.test(value)
    ? h("details", {}, h("summary", {}, text(shortened(value))), text(value))
    : text(value);
}

/** For a link, which cannot be opened. The key's history has the whole value. */
export const keyText = (value) => text(shortened(value));

/** The value, and what it was if `before` is known and differs. */
export function valueCell(field, before, value) {
  if (before === undefined || before === value) return valueText(value);
  return h("span", { class: "difference" },
    h("del", {}, valueText(before)), " → ", h("ins", {}, valueText(value)),
    field.keyFigure && h("small", {}, difference(before, value)));
}

/** All values of one change in a cell that wraps. Of a changed row, only the differences are open. */
export function changeCell(fields, { before, values }) {
  const list = (indexes) => h("ul", { class: "values" }, indexes.map((index) =>
    h("li", {}, muted(fields[index].name), " ", valueCell(fields[index], before?.[index], values[index]))));
  const all = [...fields.keys()];
  const same = all.filter((index) => before?.[index] === values[index]);
  return [
    list(all.filter((index) => !same.includes(index))),
    same.length > 0 && h("details", {}, h("summary", { class: "muted" }, `${same.length} unchanged`), list(same)),
  ];
}
