// The extractor jobs, with their pointers.

import { h } from "./dom.js";
import { secondsSince, size } from "./format.js";
import { severity } from "./health.js";
import { errorText, jobColumns } from "./jobs.js";
import { ago, badge, code, command, empty, heading, listing, none, sourceLink } from "./parts.js";
import { problemList } from "./problems.js";

const columns = [
  { title: "DataSource", cell: (job) => sourceLink(job.source) },
  { title: "Job", cell: (job) => job.job },
  { title: "Status", cell: (job) => badge(job.health), sort: (job) => severity(job.health) },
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
  ...jobColumns((job) => job.reports),
  { title: "Last error", cell: (job) => errorText(job.errorTime, job.error) },
];

export const extractorsPage = ({ system: { extractors } }) => [
  heading("Extractors"),
  problemList(extractors.flatMap((job) => job.problems)),
  extractors.length
    ? listing("Extractors", columns, extractors)
    : empty("No extractor has run", "A job appears here after its first ", command("extract JOB.toml"), "."),
];
