// The extractor jobs, with their pointers.

import { h } from "./dom.js";
import { secondsSince, size } from "./format.js";
import { extractorHealth, severity } from "./health.js";
import { ago, badge, code, command, empty, heading, listing, none, sourceLink } from "./parts.js";

const columns = [
  { title: "DataSource", cell: (job) => sourceLink(job.source) },
  { title: "Job", cell: (job) => job.job },
  { title: "Status", cell: (job) => badge(extractorHealth(job)), sort: (job) => severity(extractorHealth(job)) },
  { title: "Pointer", cell: (job) => (job.pointer ? code(job.pointer) : none()) },
  {
    title: "Last success",
    number: true,
    cell: (job) => ago(job.successTime),
    sort: (job) => secondsSince(job.successTime),
  },
  {
    title: "Retained log",
    number: true,
    cell: (job) => (job.retainedLogBytes === undefined ? none() : size(job.retainedLogBytes)),
    sort: (job) => Number(job.retainedLogBytes ?? 0),
  },
  { title: "Summary", cell: (job) => (job.summary ? h("span", { class: "message" }, job.summary) : none()) },
  {
    title: "Last error",
    cell: (job) => (job.error ? h("span", { class: "message" }, ago(job.errorTime), ": ", job.error) : none()),
  },
];

export const extractorsPage = ({ system: { extractors } }) => [
  heading("Extractors"),
  extractors.length
    ? listing("Extractors", columns, extractors.map((job) => ({ ...job, name: `${job.source} ${job.job}` })))
    : empty("No extractor has run", "A job appears here after its first ", command("extract JOB.toml"), "."),
];
