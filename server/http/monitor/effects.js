// The net effects of LUWs and requests. The server reads their records for that, so each is asked for once.

import { h } from "./dom.js";
import { grouped } from "./format.js";
import { muted } from "./parts.js";

const TOTALS_IN_VIEW = 4;

/**
 * Returns `rows`, each with its `netEffect` once that is known. `read(missing)` lists rows with their effects, and may
 * leave some to the next draw. A row's effect is kept for as long as `keyOf(row)` stays the same.
 */
export async function withNetEffects({ once }, rows, keyOf, read) {
  const memory = await once("effects", () => ({ effects: new Map() }));
  const known = memory.effects;
  const missing = rows.filter((row) => !known.has(keyOf(row)));
  for (const row of missing.length ? await read(missing) : []) known.set(keyOf(row), row.netEffect);
  memory.effects = new Map(rows.map(keyOf).filter((key) => known.has(key)).map((key) => [key, known.get(key)]));
  return rows.map((row) => ({ ...row, netEffect: known.get(keyOf(row)) }));
}

/** A table's column. With `withSources`, each total also names its DataSource. */
export const netEffectColumn = ({ withSources }) => ({
  title: "Net effect",
  cell({ netEffect }) {
    if (!netEffect) return muted("adding up…");
    const { totals = [], unknown } = netEffect;
    const lines = totals.map(({ source, field, amount, unit }) =>
      h("div", { class: "total" }, muted(withSources ? `${source}.${field}` : field), " ",
        h("b", {}, grouped(amount)), unit && [" ", h("bdi", {}, unit)]));
    const further = lines.splice(TOTALS_IN_VIEW);
    return [
      lines,
      further.length > 0 && h("details", {}, h("summary", {}, `${further.length} more`), further),
      unknown ? h("div", { class: "message muted" }, `Unknown: ${unknown}`) : !totals.length && muted("none"),
    ];
  },
});
