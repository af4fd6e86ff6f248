// The pipelines, and one of them with its tables.

import { call } from "./api.js";
import { h } from "./dom.js";
import { big, count, duration, plural, secondsSince } from "./format.js";
import { severity } from "./health.js";
import { jobCard, jobColumns, secondsOf } from "./jobs.js";
import {
  badge, command, empty, heading, link, listing, muted, none, sourceLink, subscriptionLink, tiles,
} from "./parts.js";
import { problemList } from "./problems.js";
import { to } from "./route.js";

const setAsideOf = (subscription) =>
  Object.values(subscription?.setAsideRows ?? {}).reduce((total, rows) => total + big(rows), 0n);

/**
 * The seconds for which the target may lack the source's changes: those that are not queued yet, or not
 * loaded since `pendingTime`. Null while that is unknown.
 */
function lagOf({ report, reportTime, silent }, pendingTime) {
  if (report.sourceLag === undefined) return null;
  const isReading = report.state === "STATE_RUNNING" && !silent;
  return Math.max(secondsOf(report.sourceLag) + (isReading ? 0 : secondsSince(reportTime)), secondsSince(pendingTime));
}

const lagText = (seconds) => (seconds === null ? "–" : duration(seconds));
const wholeLagOf = (pipeline) => lagOf(pipeline, pipeline.subscription?.oldestPendingTime);

const pipelineColumns = [
  { title: "Pipeline", cell: ({ name }) => link(to("pipelines", name), name) },
  { title: "Status", cell: ({ health }) => badge(health), sort: ({ health }) => severity(health) },
  { title: "Tables", number: true, cell: ({ subscription }) => count(subscription?.subscription.sources.length) },
  { title: "Lag", number: true, cell: (pipeline) => lagText(wholeLagOf(pipeline)), sort: wholeLagOf },
  { title: "Set aside", number: true, cell: ({ subscription }) => count(setAsideOf(subscription)) },
  ...jobColumns((pipeline) => pipeline),
];

export const pipelinesPage = ({ system: { pipelines } }) => [
  heading("Pipelines"),
  pipelines.length
    ? listing("Pipelines", pipelineColumns, pipelines)
    : empty("No pipeline has run", "One appears here after its first ", command("pipeline run FILE"), "."),
];

function tableHealth({ reported, source, backlog, isLoaded }) {
  if (reported?.frozen) return { light: "yellow", label: "Frozen" };
  if (reported?.copying) return { light: "yellow", label: "Copying" };
  if (source?.awaitsSnapshot || source?.unfilled) return { light: "yellow", label: "Waits for its copy" };
  if (!isLoaded) return { light: "yellow", label: "Waits for its load" };
  return { light: "green", label: backlog ? "Loading" : "Loaded" };
}

function copyText({ reported, source }) {
  if (reported?.frozen) return h("span", { class: "message" }, reported.frozen);
  if (!reported?.copying) return source?.awaitsSnapshot || source?.unfilled ? none() : muted("done");
  const [copied, expected] = [big(reported.copiedRows), big(reported.estimatedRows)];
  if (copied >= expected) return plural(copied, "row");
  return [
    h("progress", { value: String(copied), max: String(expected) }),
    ` ${count(copied)} of about ${plural(expected, "row")}`,
  ];
}

const tableColumns = [
  { title: "Table", cell: ({ name }) => sourceLink(name) },
  { title: "Status", cell: (table) => badge(tableHealth(table)), sort: (table) => severity(tableHealth(table)) },
  { title: "Copy", cell: copyText },
  {
    title: "Rows",
    number: true,
    cell: ({ source }) => count(source?.stateRows),
    sort: ({ source }) => big(source?.stateRows),
  },
  { title: "Pending records", number: true, cell: ({ backlog }) => count(backlog?.pending?.records) },
  { title: "Lag", number: true, cell: ({ lag }) => lagText(lag), sort: ({ lag }) => lag },
  { title: "Set aside", number: true, cell: ({ setAside }) => count(setAside), sort: ({ setAside }) => big(setAside) },
];

async function tablesOf(system, pipeline) {
  if (!pipeline.subscription) return [];
  // Only a listing of one subscription has its backlog by DataSource.
  const { subscriptions: [status] } =
    await call("ListSubscriptions", { system: system.name, subscription: pipeline.name });
  const sources = new Map(system.sources.map((source) => [source.name, source]));
  const changed = new Set(status.changedSources);
  return status.subscription.sources.map(({ source: name }) => {
    const reported = pipeline.report.tables?.find((table) => table.source === name);
    const backlog = status.backlogs?.[name];
    return {
      name,
      reported,
      backlog,
      source: sources.get(name),
      isLoaded: status.initialized && !changed.has(name),
      lag: reported ? null : lagOf(pipeline, backlog?.oldestTime),
      setAside: status.setAsideRows?.[name],
    };
  });
}

export async function pipelinePage({ system, route: { name } }) {
  const pipeline = system.pipelines.find((each) => each.name === name);
  if (!pipeline) return [heading(name), empty("There is no such pipeline", link(to("pipelines"), "Pipelines"))];
  const tables = await tablesOf(system, pipeline);
  return [
    heading(name, badge(pipeline.health)),
    problemList(pipeline.problems),
    tiles(
      ["Lag", lagText(wholeLagOf(pipeline)), "of the target behind the source"],
      ["Tables", count(tables.length), pipeline.subscription && ["in the subscription ", subscriptionLink(name)]],
      ["Pending", count(pipeline.subscription?.pending?.records), "records in the queue"],
      ["Set aside", count(setAsideOf(pipeline.subscription)), "rows in the errors tables"]),
    jobCard("Process", pipeline),
    tables.length ? listing("Tables", tableColumns, tables) : empty("No tables yet", "It is still starting."),
  ];
}
