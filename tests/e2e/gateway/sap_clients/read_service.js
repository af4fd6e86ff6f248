/* eslint-env node */
// Reads the service of the DataSource `sales` with SAP's own libraries, and writes what they saw to seen.json.
// Usage: node read_service.js ORIGIN PASSWORD, in an empty folder from which those libraries can be found.

const fs = require("fs");
const path = require("path");
const { generate } = require("@sap-cloud-sdk/generator");
const { and, filterFunctions, or } = require("@sap-cloud-sdk/odata-v2");
const { createForAbap, ODataVersion } = require("@sap-ux/axios-extension");
const { parse } = require("@sap-ux/edmx-parser");

const [url, password] = process.argv.slice(2);
const username = "sdk";

async function findInCatalog() {
  const provider = createForAbap({ baseURL: url, auth: { username, password }, params: { "sap-client": "100" } });
  const catalog = provider.catalog(ODataVersion.v2);
  const services = await catalog.listServices();
  const { path: root } = services.find((service) => service.name === "sales_SRV");
  return {
    services: services.map((service) => service.name),
    root,
    annotations: await catalog.getAnnotations({ path: root }),
    metadata: await provider.service(root).metadata(),
  };
}

function describe(metadata) {
  const { schema } = parse(metadata);
  const [record] = schema.entityTypes;
  return {
    sets: schema.entitySets.map((set) => set.name),
    keys: record.keys.map((key) => key.name),
    types: Object.fromEntries(record.entityProperties.map((property) => [property.name, property.type])),
  };
}

async function generateClient(metadata, root) {
  fs.writeFileSync("sales.edmx", metadata);
  fs.writeFileSync("options.json", JSON.stringify({ "sales.edmx": { basePath: root, directoryName: "sales" } }));
  fs.writeFileSync("tsconfig.json", JSON.stringify({
    compilerOptions: { target: "es2021", module: "commonjs", skipLibCheck: true, noCheck: true, noResolve: true },
  }));
  await generate({
    input: "sales.edmx", outputDir: "client", optionsPerService: "options.json", transpile: true,
    tsconfig: "tsconfig.json",
  });
  return require(path.resolve("client/sales")).sales();
}

function plain(sale) {
  return {
    ID: sale.id.toFixed(), PLANT: sale.plant, AMOUNT: sale.amount.toFixed(2), DAY: sale.day.utc().format("YYYY-MM-DD"),
    AT: sale.at.toISOString(), CLOCK: [sale.clock.hours, sale.clock.minutes, sale.clock.seconds], RATE: sale.rate,
    PAID: sale.paid, NOTE: sale.note, mode: sale.odqChangemode,
  };
}

async function read(client) {
  const destination = { url, username, password, sapClient: "100" };
  const api = client.entityOfsalesApi;
  const { ID, PLANT, AMOUNT, DAY } = api.schema;
  const all = () => api.requestBuilder().getAll();
  const ids = async (request) => (await request.execute(destination)).map((sale) => sale.id.toFixed());
  const rows = await all().execute(destination);
  const result = {
    rows: rows.map(plain),
    count: await all().count().execute(destination),
    top: await ids(all().select(ID).top(2).skip(1)),
    filtered: await ids(all().filter(and(AMOUNT.greaterThan(1), or(PLANT.equals("10"), PLANT.equals("O'K"))))),
    byDay: await ids(all().filter(DAY.lessThan(rows[0].day))),
    byStart: await ids(all().filter(filterFunctions().startsWith(PLANT, "O").equals(true))),
  };
  result.init = await ids(all().addCustomHeaders({ prefer: "odata.track-changes" }));
  const links = await client.deltaLinksOfEntityOfsalesApi.requestBuilder().getAll().execute(destination);
  result.links = links.map((link) => [link.deltaToken, link.isInitialLoad]);
  return result;
}

async function main() {
  const { metadata, ...catalog } = await findInCatalog();
  const seen = { catalog, model: describe(metadata), ...await read(await generateClient(metadata, catalog.root)) };
  fs.writeFileSync("seen.json", JSON.stringify(seen));
}

main();
