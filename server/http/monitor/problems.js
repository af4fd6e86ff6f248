// The server's problems, each with its way out.

import { h } from "./dom.js";
import { count } from "./format.js";
import { problemHealth } from "./health.js";
import { badge, code, link, tag } from "./parts.js";
import { to } from "./route.js";

/** The label and the address of the page that shows what a problem concerns. */
function subjectOf({ system, subscription, source, job }) {
  if (job?.kind === "KIND_PIPELINE") return [subscription, to("pipelines", subscription, { system })];
  if (subscription) return [subscription, to("subscriptions", subscription, { system })];
  if (source) return [`Extractor of ${source}`, to("extractors", "", { system, filter: source })];
  return system ? [system, to("", "", { system })] : ["The store", to("servers")];
}

function entry(problem, namesSystem) {
  const [label, address] = subjectOf(problem);
  return h("li", {},
    h("div", { class: "subject" },
      badge(problemHealth(problem)), link(address, label), namesSystem && problem.system && tag(problem.system)),
    h("p", { class: "cause" }, problem.message),
    h("p", { class: "advice" }, problem.advice),
    (problem.commands ?? []).map((command) => h("p", { class: "command" }, code(command))));
}

export const problemList = (problems, { most = 50, namesSystems = false } = {}) =>
  h("ul", { class: "problems", "aria-label": "Needs attention" },
    problems.slice(0, most).map((problem) => entry(problem, namesSystems)),
    problems.length > most && h("li", {},
      `and ${count(problems.length - most)} more, which `, code("deltaq check --all-systems"), " lists"));
