// The store, and the servers with the source systems that they own.

import { plural, size } from "./format.js";
import { healthOf } from "./health.js";
import { badge, card, commas, heading, link, none, table, tiles } from "./parts.js";
import { problemList } from "./problems.js";
import { to } from "./route.js";

export const spaceText = (bytes) => (bytes === undefined ? "–" : size(bytes));

const systemLink = (system) => link(to("", "", { system }), system);

const systemLinks = ({ systems }) => (systems ? commas(systems.map(systemLink)) : none());

const databasesCard = (databases) => card("Databases", null, table("Databases", [
  { title: "Database", cell: (each) => each.name },
  {
    title: "Status",
    cell: ({ trouble }) => badge(trouble ? { light: "red", label: "Down" } : { light: "green", label: "Up" }),
  },
  { title: "Source systems", cell: systemLinks },
], databases));

export function serversPage({ server, problems }) {
  const own = problems.filter(({ system, kind }) => !system || kind === "system_unavailable");
  return [
    heading("Servers", badge(healthOf(own, "Taking pushes"))),
    problemList(own),
    tiles(
      ["Version", server.version, "of this server"],
      ["Store", server.store, plural(server.servers?.length, "live server")],
      ["Used", spaceText(server.usedBytes), "by the store"],
      ["Free", spaceText(server.freeBytes), server.freeBytes ? "on its disk" : "the store cannot tell"]),
    card("Who owns what", null, table("Servers", [
      { title: "Server", cell: (each) => each.address },
      { title: "Source systems", cell: systemLinks },
    ], server.servers ?? [])),
    ...server.databases ? [databasesCard(server.databases)] : [],
  ];
}
