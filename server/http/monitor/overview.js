// What an operator looks at first: what is wrong, and what is waiting.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { big, count, duration, plural, secondsSince } from "./format.js";
import { healthOf, problemHealth } from "./health.js";
import { badge, card, empty, heading, largestFirst, link, table, tiles } from "./parts.js";
import { problemList } from "./problems.js";
import { to } from "./route.js";
import { spaceText } from "./servers.js";
import { backlogOf, noSources, sourceColumns } from "./sources.js";
import { noSubscriptions, subscriptionColumns } from "./subscriptions.js";

const ROWS = 8;

function systemsCard(systems, problems) {
  const healthOfSystem = ({ name }) => healthOf(problems.filter(({ system }) => system === name), "No problems");
  const lagText = ({ oldestPendingTime }) => (oldestPendingTime ? duration(secondsSince(oldestPendingTime)) : "–");
  return card("Source systems", null, table("Source systems", [
    { title: "Source system", cell: ({ name }) => link(to("", "", { system: name }), name) },
    { title: "Status", cell: (each) => badge(healthOfSystem(each)) },
    { title: "Queues", number: true, cell: (each) => count(each.sources) },
    { title: "Subscriptions", number: true, cell: (each) => count(each.subscriptions) },
    { title: "Pending records", number: true, cell: (each) => count(each.pendingRecords) },
    { title: "Longest lag", number: true, cell: lagText },
  ], systems));
}

/** The rows with the largest figure, in the order of their names, so that they seldom move. */
function busiest(title, section, columns, rows, figure) {
  const chosen = new Set(largestFirst(rows, figure).slice(0, ROWS));
  return card(title, link(to(section), `All ${count(rows.length)}`),
    table(title, columns, rows.filter((row) => chosen.has(row))));
}

/** The problems and the table of source systems cover them all. The figures below are of one. */
export function overviewPage({ server, problems, systems, system, systemFailure }) {
  const isOneOfSeveral = systems.length > 1;
  return [
    heading("Overview", badge(problems.length
      ? { ...problemHealth(problems[0]), label: plural(problems.length, "problem") }
      : { light: "green", label: "No problems" })),
    problemList(problems, { most: ROWS, namesSystems: isOneOfSeveral }),
    ...isOneOfSeveral ? [systemsCard(systems, problems), h("h2", {}, `Source system ${system.name}`)] : [],
    ...systemFailure ? [empty("Its figures cannot be read", systemFailure.message)] : figuresOf(server, system),
  ];
}

function figuresOf(server, system) {
  const { sources, subscriptions } = system;
  const lag = (status) => secondsSince(status.oldestPendingTime);
  const [slowest] = largestFirst(subscriptions.filter((status) => status.oldestPendingTime), lag);
  const retained = sources.reduce((total, source) => total + big(source.retained?.records), 0n);
  return [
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
      : noSubscriptions(system),
  ];
}
