// Reads the server's figures every few seconds, and draws the page that the address names.

import { Refusal, Silence, call, hasToken, signIn, signOut } from "./api.js";
import { h, update } from "./dom.js";
import { extractorsPage } from "./extractors.js";
import { overviewPage } from "./overview.js";
import { empty, heading, link, tabs } from "./parts.js";
import { pipelinePage, pipelinesPage } from "./pipelines.js";
import { currentRoute, setSystemNames, shownSystem, to } from "./route.js";
import { serversPage } from "./servers.js";
import { sourcePage, sourcesPage } from "./sources.js";
import { subscriptionPage, subscriptionsPage } from "./subscriptions.js";
import { SourceSystem } from "./system.js";

const REFRESH_MS = 2000;
// A server that takes longer over the simplest call counts as not answering.
const PULSE_LIMIT_MS = 4000;

// A page takes { server, problems, systems, system, route, once } and returns its elements, or a promise of them.
const SECTIONS = new Map([
  ["", { title: "Overview", page: overviewPage }],
  ["pipelines", { title: "Pipelines", page: pipelinesPage, detail: pipelinePage }],
  ["sources", { title: "Queues", page: sourcesPage, detail: sourcePage }],
  ["subscriptions", { title: "Subscriptions", page: subscriptionsPage, detail: subscriptionPage }],
  ["extractors", { title: "Extractors", page: extractorsPage }],
  ["servers", { title: "Servers", page: serversPage }],
]);

const ADVICE = {
  FORBIDDEN: "Sign out to use another token.",
};

// What concerns all source systems: { server, problems, systems }.
let cluster;
let system;
let timer;
// Set from a call that went unanswered until all figures have been read again.
let silent = false;
// Counts the draws, so that a slow one cannot overwrite a later one.
let draws = 0;
// What once() has read for the present address.
let remembered = new Map();
// Set from a change of the address until its page is on screen.
let arrival = { isNewPage: false };

const byId = (id) => document.getElementById(id);
const systemNames = () => (cluster?.systems ?? []).map((each) => each.name);

// Two draws can overlap, and the answer to the earlier one must not replace that to the later one.
async function refreshCluster() {
  const turn = draws;
  const [server, { problems = [], systems = [] }] =
    await Promise.all([call("DescribeServer"), call("ListProblems", { allSystems: true })]);
  if (turn === draws || !cluster) cluster = { server, problems, systems };
  setSystemNames(systemNames());
}

async function readPage(route, fresh) {
  if (fresh || !cluster) await refreshCluster();
  if (system?.name !== shownSystem()) system = new SourceSystem(shownSystem());
  const section = SECTIONS.get(route.section);
  if (!section) return [heading("No such page"), empty("This address leads nowhere", link(to(""), "Overview"))];

  const results = remembered;
  const once = async (key, read) => results.get(key) ?? results.set(key, await read()).get(key);
  const context = { ...cluster, system, route, once };
  if (section.page !== serversPage && (fresh || !system.loaded)) {
    await system.refresh(cluster.problems).catch((error) => {
      // The overview is needed most while a source system is down.
      if (section.page !== overviewPage || !(error instanceof Refusal)) throw error;
      context.systemFailure = error;
    });
  }
  return ((route.name && section.detail) || section.page)(context);
}

function showConnection(failure) {
  update(byId("top"), topBar(currentRoute(), failure));
  update(byId("connection"), silent
    ? [h("p", {}, "The server does not answer. What you see is not current. Trying again…")]
    : []);
}

/** A page's own calls may take long, so a frozen server is found by a call of its own. */
async function takePulse() {
  if (cluster && !document.hidden) {
    await call("DescribeServer", {}, PULSE_LIMIT_MS).catch((error) => {
      if (!(error instanceof Silence)) return;
      silent = true;
      showConnection(error);
    });
  }
  setTimeout(takePulse, REFRESH_MS);
}

async function draw({ fresh }) {
  const turn = ++draws;
  const route = currentRoute();
  clearTimeout(timer);
  const { content, failure } = await readPage(route, fresh).then(
    (page) => ({ content: page }),
    (error) => ({ content: !(error instanceof Silence) && refusalPage(error), failure: error }));
  if (turn !== draws) return;
  if (fresh || failure) silent = failure instanceof Silence;

  document.title = `${route.name || (SECTIONS.get(route.section)?.title ?? "Monitor")} · deltaq`;
  showConnection(failure);
  if (content) show(content);
  if (failure?.reason === "UNAUTHENTICATED") byId("token").focus();
  else pollLater();
}

function pollLater() {
  timer = setTimeout(poll, REFRESH_MS);
}

function poll() {
  if (document.hidden) pollLater();
  else draw({ fresh: true });
}

function show(content) {
  if (!arrival) return update(byId("page"), content);
  const focused = document.activeElement;
  byId("page").replaceChildren(...content);
  if (arrival.isNewPage) scrollTo(0, 0);
  if (arrival.isNewPage || !focused.isConnected) {
    const same = !arrival.isNewPage && byId(focused.id);
    (same || document.querySelector("h1")).focus({ preventScroll: true });
  }
  arrival = null;
}

function topBar(route, failure) {
  const names = systemNames();
  return [
    link(to(""), [h("img", { src: "icon.svg", alt: "" }), "deltaq"], { class: "brand" }),
    tabs("sections", [...SECTIONS].map(([name, { title }]) => [title, to(name), name === route.section])),
    h("div", { class: "session" },
      silent ? h("span", {}, "Not current") : !failure && h("span", { class: "live" }, "Live"),
      names.length > 1 && h("label", {}, "Source system ",
        h("select", {
          id: `system-${system.name}`,
          onchange: ({ target }) => (location.hash = to(currentRoute().section, "", { system: target.value })),
        }, names.map((name) => h("option", { selected: name === system.name }, name)))),
      hasToken() && h("button", { id: "sign-out", onclick: () => restart(signOut) }, "Sign out")),
  ];
}

function refusalPage({ reason, message }) {
  if (reason === "UNAUTHENTICATED") return signInPage();
  return [heading("This cannot be shown"), empty(message, ADVICE[reason] ?? link(to(""), "Overview"))];
}

function signInPage() {
  const onsubmit = (event) => {
    event.preventDefault();
    restart(() => signIn(byId("token").value.trim()));
  };
  return [h("form", { id: "sign-in", class: "card", onsubmit },
    heading("Sign in"),
    h("label", { for: "token" }, "A token with the role monitor or admin"),
    h("input", { id: "token", type: "password", required: true, pattern: " *[!-~]+ *" }),
    hasToken() && h("p", { class: "problem", role: "alert" }, "This server does not know that token."),
    h("button", {}, "Sign in"))];
}

/** Changes the token, and forgets all that the old one has read. */
function restart(changeToken) {
  changeToken();
  location.reload();
}

addEventListener("hashchange", ({ oldURL, newURL }) => {
  remembered = new Map();
  arrival = { isNewPage: oldURL.split("?")[0] !== newURL.split("?")[0] };
  draw({ fresh: false });
});
addEventListener("redraw", () => draw({ fresh: false }));
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select") || !byId("filter")) return;
  event.preventDefault();
  byId("filter").focus();
});

draw({ fresh: true });
takePulse();
