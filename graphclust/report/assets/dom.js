// DOM helpers, number formats, tables and downloads. User text enters the page only as text nodes.

const getElement = (id) => document.getElementById(id);

/** Create an element. An attribute named on<event> adds a listener, and absent children are skipped. */
function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const createButton = (text, onclick, attributes = {}) => createElement("button", { onclick, ...attributes }, text);
const createCaption = (...children) => createElement("p", { class: "caption" }, children);
/** Isolate user text, so that a right-to-left name does not reorder what surrounds it. */
const createText = (text) => createElement("bdi", {}, text);
const joinElements = (elements, separator) =>
  elements.flatMap((element, index) => (index ? [separator, element] : [element]));

const capitalize = (text) => text[0].toUpperCase() + text.slice(1);
const pluralize = (noun) => noun.replace(/y$/, "ie") + "s"; // for the nouns of this page, such as node and entity
const formatCount = (count, noun) => `${formatNumber(count)} ${count === 1 ? noun : pluralize(noun)}`;
const formatProbability = (value) => (value < 0.005 ? "< 0.01" : value.toFixed(2));
const formatShare = (share) => (share > 0 && share < 0.005 ? "< 1%" : `${Math.round(100 * share)}%`);

function truncateText(text, maxLength) {
  const characters = [...text.replace(/\s+/g, " ")];
  return characters.length <= maxLength ? characters.join("") : characters.slice(0, maxLength - 1).join("") + "…";
}

function formatNumber(value) {
  if (value == null) return "";
  if (Math.abs(value) >= 1e15 || (value && Math.abs(value) < 1e-4)) return value.toExponential(2);
  return value.toLocaleString(
    "en",
    Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 },
  );
}

const LETTER_FOLDS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i", ς: "σ" };

/** Remove case and accents. The table has the letters that Unicode does not decompose. */
function foldText(text) {
  const decomposed = text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "");
  return decomposed.replace(/[ßæœøłđðþıς]/g, (letter) => LETTER_FOLDS[letter]);
}

/** Return the rows that contain every word of the query: exact matches, then prefixes, then the rest. */
function searchRows(rows, query, getFoldedTexts, getName) {
  const folded = foldText(query.trim());
  const words = folded.split(/\s+/);
  const tiers = [[], [], [], []];
  for (const row of rows) {
    const texts = getFoldedTexts(row);
    if (!words.every((word) => texts.some((text) => text.includes(word)))) continue;
    if (texts.includes(folded)) tiers[getName(row) === query.trim() ? 0 : 1].push(row);
    else tiers[texts[0].startsWith(folded) ? 2 : 3].push(row);
  }
  return tiers.flat();
}

/**
 * A table with pages. A column is {name, render(row), isNumber, getSortKey(row)}.
 * The options are pageSize, hasHeader, emptyText, controls, and filter: {label, apply(rows, query)}.
 */
class PagedTable {
  constructor(columns, rows, { pageSize = 10, hasHeader = true, emptyText = "None.", controls = [], filter } = {}) {
    Object.assign(this, { columns, allRows: rows, rows, pageSize, emptyText, page: 0, query: "", filter });
    this.body = createElement("tbody");
    this.headers = columns.map((column) => {
      const content = column.getSortKey ? createButton(column.name, () => this.sortBy(column)) : column.name;
      return createElement("th", { scope: "col", class: column.isNumber ? "number" : "text" }, content);
    });
    this.range = createElement("span", { role: "status" });
    this.buttons = [
      ["First", -Infinity, "«"],
      ["Previous", -1, "‹"],
      ["Next", 1, "›"],
      ["Last", Infinity, "»"],
    ].map(([name, step, symbol]) =>
      createButton(symbol, () => this.showPage(this.page + step), { "aria-label": `${name} page` }),
    );
    const oninput = (event) => {
      this.query = event.target.value;
      this.updateRows();
    };
    const input =
      filter &&
      createElement("input", { type: "search", placeholder: filter.label, "aria-label": filter.label, oninput });
    const head = hasHeader && createElement("thead", {}, createElement("tr", {}, this.headers));
    this.pager = createElement("div", { class: "controls pager" }, this.range, this.buttons);
    this.element = createElement(
      "div",
      {},
      createElement("div", { class: "controls" }, input, controls),
      createElement(
        "div",
        { class: "scrollable" },
        createElement("table", { class: columns.length > 3 ? "many-columns" : null }, head, this.body),
      ),
      this.pager,
    );
    this.showPage(0);
  }

  sortBy(column) {
    this.direction = this.sortColumn === column ? -this.direction : column.isNumber ? -1 : 1;
    this.sortColumn = column;
    const order = this.direction > 0 ? "ascending" : "descending";
    this.headers.forEach((header, index) => (header.ariaSort = this.columns[index] === column ? order : null));
    const keys = new Map(this.allRows.map((row) => [row, column.getSortKey(row)]));
    const compare = column.isNumber ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    this.allRows = this.allRows.toSorted((a, b) => this.direction * compare(keys.get(a), keys.get(b)));
    this.updateRows();
  }

  updateRows() {
    this.rows = this.query.trim() ? this.filter.apply(this.allRows, this.query) : this.allRows;
    this.showPage(0);
  }

  showPage(page) {
    const lastPage = Math.max(Math.ceil(this.rows.length / this.pageSize) - 1, 0);
    this.page = Math.max(0, Math.min(page, lastPage));
    const start = this.page * this.pageSize;
    const rows = this.rows.slice(start, start + this.pageSize);
    const createCell = (column, row) =>
      createElement("td", { class: column.isNumber ? "number" : "text", "data-name": column.name }, column.render(row));
    setChildren(
      this.body,
      rows.map((row) =>
        createElement(
          "tr",
          {},
          this.columns.map((column) => createCell(column, row)),
        ),
      ),
    );
    const range = `${formatNumber(start + 1)}–${formatNumber(start + rows.length)} of ${formatNumber(this.rows.length)}`;
    this.range.textContent = rows.length ? range : this.query.trim() ? "No match." : this.emptyText;
    this.pager.hidden = !lastPage && rows.length > 0 && !this.filter;
    this.buttons.forEach((button, index) => {
      button.hidden = !lastPage;
      button.ariaDisabled = String(this.page === (index < 2 ? 0 : lastPage)); // a disabled button would lose the focus
    });
  }
}

const createTable = (...parameters) => new PagedTable(...parameters).element;

/** Download rows as CSV. A formula gets a leading apostrophe, which graphclust's reader removes again. */
function downloadCsv(fileName, rows) {
  const formatCell = (value) => {
    const text = String(value ?? "");
    const escaped =
      /^'*[-=+@\t\r]/.test(text) && !/^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text) ? `'${text}` : text;
    return /[,;\t"\r\n]|^ /.test(escaped) ? `"${escaped.replaceAll('"', '""')}"` : escaped;
  };
  const lines = rows.map((row) => row.map(formatCell).join(",") + "\n");
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
