// What an operator looks at first: what is wrong, and what is waiting.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { big, count, duration, plural, secondsSince } from "./format.js";
import { extractorHealth, severity, storeHealth } from "./health.js";
import { badge, card, heading, largestFirst, link, table, tiles } from "./parts.js";
import { to } from "./route.js";
import { spaceText } from "./servers.js";
import { backlogOf, noSources, sourceColumns } from "./sources.js";
import { noSubscriptions, subscriptionColumns } from "./subscriptions.js";

const ROWS = 8;

function problemsOf(server, system) {
  const candidates = [
    { health: storeHealth(server), subject: "The store", href: to("servers") },
    ...system.subscriptions.map(({ health, name }) => (
      { health, subject: name, href: to("subscriptions", name) })),
    ...system.extractors.map((job) => ({
      health: extractorHealth(job),
      subject: `Extractor of ${job.source}`,
      href: to("extractors", "", { filter: job.source }),
    })),
  ];
  return largestFirst(candidates.filter(({ health }) => health.problem), ({ health }) => severity(health));
}

const problemList = (problems) =>
  h("ul", { class: "problem", "aria-label": "Needs attention" },
    problems.slice(0, ROWS).map(({ health, subject, href }) =>
      h("li", {}, badge(health), link(href, subject), h("span", { class: "message" }, health.problem))),
    problems.length > ROWS && h("li", {}, `and ${count(problems.length - ROWS)} more`));

/** The rows with the largest figure, in the order of their names, so that they seldom move. */
function busiest(title, section, columns, rows, figure) {
  const chosen = new Set(largestFirst(rows, figure).slice(0, ROWS));
  return card(title, link(to(section), `All ${count(rows.length)}`),
    table(title, columns, rows.filter((row) => chosen.has(row))));
}

export function overviewPage({ server, system }) {
  const { sources, subscriptions } = system;
  const problems = problemsOf(server, system);
  const lag = (status) => secondsSince(status.oldestPendingTime);
  const [slowest] = largestFirst(subscriptions.filter((status) => status.oldestPendingTime), lag);
  const retained = sources.reduce((total, source) => total + big(source.retained?.records), 0n);
  return [
    heading("Overview", badge(problems.length
      ? { light: problems[0].health.light, label: plural(problems.length, "problem") }
      : { light: "green", label: "No problems" })),
    problemList(problems),
    tiles(
      ["Pending records", count(system.pending), `in ${plural(subscriptions.length, "subscription")}`],
      ["Longest lag", slowest ? duration(lag(slowest)) : "–", slowest?.name ?? "nothing is waiting"],
      ["Retained records", count(retained), `in ${plural(sources.length, "queue")}`],
      ["Store", spaceText(server.usedBytes), server.freeBytes ? `${spaceText(server.freeBytes)} free` : server.store]),
    h("div", { class: "charts" },
      chart("Backlog", "records", system.backlog()),
      chart("Queued", "records/s", system.inflow())),
    sources.length ? busiest("Queues", "sources", sourceColumns(system), sources, backlogOf) : noSources(),
    subscriptions.length
      ? busiest("Subscriptions", "subscriptions", subscriptionColumns, subscriptions, lag)
      : noSubscriptions(),
  ];
}
