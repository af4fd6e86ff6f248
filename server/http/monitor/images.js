// Reads record images as the changes that they stand for.

const KINDS = {
  "": "After", N: "New", X: "Before", R: "Deleted", A: "Added", D: "Deleted",
  U: "After", V: "Deleted", W: "Before",
};

export const modeOf = (record) => record.row?.mode ?? "";
export const isBeforeImage = (record) => KINDS[modeOf(record)] === "Before";

/** The values as pushed: text, or null. */
export function valuesOf({ row }) {
  const nulls = new Set(row.nulls);
  return row.values.map((value, index) => (nulls.has(index) ? null : value));
}

export const keyOf = (fields, record) => valuesOf(record).filter((_, index) => fields[index].key);

function negated(figure) {
  if (figure === null || !/[1-9]/.test(figure)) return figure;
  return figure.startsWith("-") ? figure.slice(1) : `-${figure}`;
}

/** The row as the source held it: before and reverse images carry their key figures negated. */
function rowOf(fields, record) {
  const isNegated = ["X", "R", "V", "W"].includes(modeOf(record));
  return valuesOf(record).map((value, index) =>
    isNegated && fields[index].keyFigure && !fields[index].inversion ? negated(value) : value);
}

/** after − before with its sign, exactly. Null counts as zero. */
export function difference(before, after) {
  const parts = [before, after].map((figure) => (figure ?? "0").split("."));
  const places = Math.max(...parts.map(([, fraction = ""]) => fraction.length));
  const [from, to] = parts.map(([whole, fraction = ""]) => BigInt(whole + fraction.padEnd(places, "0")));
  const digits = String(to < from ? from - to : to - from).padStart(places + 1, "0");
  const figure = places ? `${digits.slice(0, -places)}.${digits.slice(-places)}` : digits;
  return `${to < from ? "-" : "+"}${figure}`;
}

const entryOf = (record, values) =>
  ({ record, kind: KINDS[modeOf(record)], values, confirmedBy: record.confirmedBy ?? [] });

/** One { record, kind, values, confirmedBy } for each record. */
export const asImages = (records) => records.map((record) => entryOf(record, valuesOf(record)));

/** As asImages, but a before image and its after image make one entry, which has `before`. */
export function asChanges(fields, records) {
  const changes = [];
  const awaitingAfter = new Map();
  for (const record of records) {
    const place = JSON.stringify([record.position, keyOf(fields, record)]);
    const change = entryOf(record, rowOf(fields, record));
    const first = awaitingAfter.get(place);
    awaitingAfter.delete(place);
    if (first && change.kind === "After") {
      // A row that enters or leaves a selection reaches that subscription as one of the two images.
      const confirmedBy = [...new Set([...first.confirmedBy, ...change.confirmedBy])].sort();
      Object.assign(first, { ...change, kind: "Changed", before: first.values, confirmedBy });
      continue;
    }
    if (isBeforeImage(record)) awaitingAfter.set(place, change);
    changes.push(change);
  }
  return changes;
}
