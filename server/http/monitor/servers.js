// The store, and the servers with the source systems that they own.

import { plural, size } from "./format.js";
import { storeHealth } from "./health.js";
import { badge, card, commas, heading, link, none, table, tiles } from "./parts.js";
import { to } from "./route.js";

export const spaceText = (bytes) => (bytes === undefined ? "–" : size(bytes));

const systemLink = (system) => link(to("", "", { system }), system);

export const serversPage = ({ server }) => [
  heading("Servers", badge(storeHealth(server))),
  tiles(
    ["Version", server.version, "of this server"],
    ["Store", server.store, plural(server.servers?.length, "live server")],
    ["Used", spaceText(server.usedBytes), "by the store"],
    ["Free", spaceText(server.freeBytes), server.freeBytes ? "on its disk" : "the store cannot tell"]),
  card("Who owns what", null, table("Servers", [
    { title: "Server", cell: (each) => each.address },
    { title: "Source systems", cell: (each) => (each.systems ? commas(each.systems.map(systemLink)) : none()) },
  ], server.servers ?? [])),
];
