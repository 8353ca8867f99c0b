// A table that can be sorted, searched and lengthened, with those choices in the address.
import { adjust, chosen, chosenNumbers, go, watch } from "./address.js";
import { button, fill, h, note } from "./dom.js";
import { counted, formatCount, formatTime } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string | number | null | undefined} value What it is sorted by.
 * @property {(row: Row) => Child | Child[]} [show] By default, the value.
 * @property {"number" | "prose"} [kind]
 */

const FIRST_ROWS = 10,
  MORE_ROWS = 200;

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | null} value
 * @returns {Column<Row>}
 */
export function timeColumn(title, value) {
  return { title, value, show: (row) => formatTime(value(row)), kind: "number" };
}

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} value
 * @returns {Column<Row>}
 */
export function countColumn(title, value) {
  return { title, value, show: (row) => formatCount(value(row)), kind: "number" };
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>} column
 * @param {number} sign
 */
function sorted(rows, { value, kind }, sign) {
  const { compare } = new Intl.Collator("en", { numeric: true });
  return [...rows].sort(
    (a, b) =>
      sign *
      (kind === "number"
        ? Number(value(a) ?? -1) - Number(value(b) ?? -1)
        : compare(String(value(a) ?? ""), String(value(b) ?? ""))),
  );
}

/**
 * A click anywhere on a row follows its first link.
 * @template Row
 * @param {Row} row
 * @param {Column<Row>[]} columns
 */
function tableRow(row, columns) {
  const line = h(
    "tr",
    "",
    columns.map(({ value, show, kind }) =>
      h("td", kind ?? "", show ? show(row) : String(value(row) ?? "")),
    ),
  );
  const first = line.querySelector("a");
  line.classList.toggle("leads", first !== null);
  line.addEventListener("click", ({ target }) => {
    const isOnLink = target instanceof Element && target.closest("a");
    if (!isOnLink && !String(getSelection())) first?.click();
  });
  return line;
}

/**
 * The address counts columns from 1, and a negative one is in descending order.
 * @template Row
 * @param {string} key
 * @param {Column<Row>} column
 * @param {number} number
 */
function heading(key, { title, kind }, number) {
  const first = kind === "number" ? -number : number;
  const sort = () => go({ [key]: chosenNumbers(key)[0] === first ? -first : first });
  return h("th", { scope: "col", class: kind ?? "" }, button(title, sort));
}

/**
 * @template Row
 * @param {string} name Its keys in the address begin with this.
 * @param {string} noun What a row is.
 * @param {Row[]} rows
 * @param {Column<Row>[]} allColumns One that is empty in every row is left out.
 */
export function table(name, noun, rows, allColumns) {
  const [sortKey, findKey, rowsKey] = ["sort", "find", "rows"].map((key) => `${name}-${key}`);
  const columns = allColumns.filter(({ value, show }) => show || rows.some((row) => value(row)));
  const headings = columns.map((column, index) => heading(sortKey, column, index + 1));
  const body = h("tbody"),
    count = note();
  const search = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": `Filter ${noun}s`,
  });
  const more = button("Show more", () =>
    adjust(rowsKey, { [rowsKey]: body.rows.length + MORE_ROWS }),
  );
  const element = h(
    "div",
    { id: `${name}-table` },
    h("div", "scroll", h("table", "", h("thead", "", h("tr", "", headings)), body)),
    rows.length > FIRST_ROWS && h("div", "bar foot", count, search, more),
  );

  search.addEventListener("input", () => adjust(findKey, { [findKey]: search.value || null }));
  watch(element, [sortKey, findKey, rowsKey], () => {
    const [order = 0] = chosenNumbers(sortKey),
      by = columns[Math.abs(order) - 1];
    search.value = rows.length > FIRST_ROWS ? (chosen(findKey) ?? "") : "";
    const wanted = search.value.toLowerCase();
    const found = rows.filter(
      (row) =>
        !wanted ||
        columns.some(
          ({ value, kind }) =>
            kind !== "number" &&
            String(value(row) ?? "")
              .toLowerCase()
              .includes(wanted),
        ),
    );
    const shown = (by ? sorted(found, by, Math.sign(order)) : found).slice(
      0,
      Math.max(chosenNumbers(rowsKey)[0] ?? 0, FIRST_ROWS),
    );

    fill(
      body,
      shown.map((row) => tableRow(row, columns)),
    );
    fill(
      count,
      `Showing ${formatCount(shown.length)} of ${counted(found.length, noun)}`,
      wanted && ` that match, out of ${formatCount(rows.length)}`,
      ".",
    );
    more.disabled = shown.length === found.length;
    const direction = order < 0 ? "descending" : "ascending";
    headings.forEach((cell, i) =>
      cell.setAttribute("aria-sort", columns[i] === by ? direction : "none"),
    );
  });
  return element;
}
