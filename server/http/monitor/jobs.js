// What loaders, extractors and pipelines have reported about themselves.

import { h } from "./dom.js";
import { duration } from "./format.js";
import { ago, card, none, table } from "./parts.js";

/** Protobuf writes a duration as "1.500s". */
export const secondsOf = (text) => parseFloat(text ?? "0");

function intervalText({ report: { interval } }) {
  if (interval === undefined) return "when started";
  const seconds = secondsOf(interval);
  if (seconds === 0) return "all the time";
  return `every ${seconds < 1 ? `${seconds} s` : duration(seconds)}`;
}

export const errorText = (time, error) => (error ? h("span", { class: "message" }, ago(time), ": ", error) : none());

/** Columns for rows whose job `jobOf` finds. A job of an older client has none. */
export const jobColumns = (jobOf) => [
  { title: "Runs", cell: (row) => (jobOf(row) ? intervalText(jobOf(row)) : none()) },
  { title: "Last report", number: true, cell: (row) => ago(jobOf(row)?.reportTime) },
  { title: "Host", cell: (row) => jobOf(row)?.report.host ?? none() },
];

export const jobCard = (title, job) => card(title, null, table(title, [
  ...jobColumns((row) => row),
  { title: "Last error", cell: ({ lastErrorTime, lastError }) => errorText(lastErrorTime, lastError) },
], [job]));
