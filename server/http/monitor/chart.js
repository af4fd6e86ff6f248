// Charts of points [time in ms, value], oldest first. They start when the page is opened.

import { h, svg } from "./dom.js";
import { duration, roughly } from "./format.js";

const SHORTEST_SPAN_MS = 20_000;

/** The lowest of 2, 4, 10, 20, 40… that is above every value, so that its half is whole. */
function ceiling(points) {
  const highest = Math.max(1, ...points.map(([, value]) => value));
  const decade = 10 ** Math.floor(Math.log10(highest));
  return decade * [2, 4, 10].find((step) => step * decade > highest);
}

const spanOf = (points) => Math.max(SHORTEST_SPAN_MS, points.at(-1)?.[0] - points[0]?.[0] || 0);

function plot(points, attributes) {
  const [top, span] = [ceiling(points), spanOf(points)];
  const x = (time) => (100 - ((points.at(-1)[0] - time) / span) * 100).toFixed(2);
  const line = points.map(([time, value]) => `${x(time)},${(100 - (value / top) * 100).toFixed(2)}`);
  return svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", ...attributes },
    svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
    points.length > 1 && [
      svg("polygon", { points: `${x(points[0][0])},100 ${line.join(" ")} 100,100` }),
      svg("polyline", { points: line.join(" ") }),
    ]);
}

export const sparkline = (points) => plot(points, { class: "plot sparkline", "aria-hidden": "true" });

export function chart(title, unit, points) {
  const latest = points.length ? roughly(points.at(-1)[1]) : "–";
  const top = ceiling(points);
  const scale = (name, labels) =>
    h("div", { class: name, "aria-hidden": "true" }, labels.map((label) => h("span", {}, label)));
  return h("figure", { class: "card chart" },
    h("figcaption", {}, h("h2", {}, title), h("span", {}, h("strong", {}, latest), ` ${unit}`)),
    scale("y-scale", [top, top / 2, 0].map(roughly)),
    plot(points, { class: "plot", role: "img", "aria-label": `${title}: now ${latest} ${unit}` }),
    scale("x-scale", [`${duration(spanOf(points) / 1000)} ago`, "now"]));
}
