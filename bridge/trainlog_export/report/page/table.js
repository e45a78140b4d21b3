// A table that sorts, filters and shows one page at a time, so that its size does not slow it down.

const PAGE = 50;
const collator = new Intl.Collator("en", { numeric: true });
const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);

function textIn(value) {
  if (typeof value === "string") return value;
  return value && typeof value === "object" ? Object.values(value).map(textIn).join("\n") : "";
}

// A column is { title, key(row), cell(row), kind }, and sorts by its key. A facet is { title, of(row) }, where `of`
// gives the words under which a row can be chosen. With `details(row)`, a row opens.
class Table {
  constructor(id, title, rows, columns, { facets = [], details } = {}) {
    Object.assign(this, { rows, columns, details, sorted: rows, texts: new Map() });
    const input = () => this.show(0);
    this.search = html("input", { type: "search", placeholder: "Filter", "aria-label": `Filter: ${title}`, input });
    this.facets = facets.map((facet) => {
      const counts = tally(rows.flatMap(facet.of));
      const options = counts.map(([word, count]) => html("option", { value: word }, `${word} (${whole(count)})`));
      const any = html("option", { value: "" }, `${facet.title}: all`);
      const select = html("select", { "aria-label": facet.title, input }, any, options);
      select.hidden = counts.every(([, count]) => count === rows.length);
      return { ...facet, select };
    });
    this.heads = columns.map((column, at) =>
      html("th", { class: column.kind ?? "" }, html("button", { click: () => this.sort(at) }, column.title)),
    );
    this.body = html("tbody");
    this.foot = html("div", { class: "pages", role: "status" });
    const tools = html("div", { class: "tools" }, this.facets.map((facet) => facet.select), this.search);
    this.element = html(
      "section",
      { id },
      html("header", {}, html("h2", {}, title, " ", quiet(whole(rows.length))), tools),
      html("div", { class: "card" }, html("table", {}, html("thead", {}, html("tr", {}, this.heads)), this.body)),
      this.foot,
    );
    this.show(0);
  }

  choose(title, word) {
    this.search.value = "";
    for (const facet of this.facets) facet.select.value = facet.title === title ? word : "";
    this.show(0);
    this.element.scrollIntoView();
  }

  sort(at) {
    const sign = this.heads[at].ariaSort === "ascending" ? -1 : 1;
    const { key } = this.columns[at];
    for (const head of this.heads) head.ariaSort = null;
    this.heads[at].ariaSort = sign > 0 ? "ascending" : "descending";
    const keyed = this.rows.map((row) => [key(row), row]);
    keyed.sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b)));
    this.sorted = keyed.map(([, row]) => row);
    this.show(0);
  }

  textOf(row) {
    if (!this.texts.has(row)) this.texts.set(row, textIn({ ...row, curves: null, commands: null }).toLowerCase());
    return this.texts.get(row);
  }

  show(page) {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const chosen = this.facets.filter((facet) => facet.select.value);
    const found = this.sorted.filter(
      (row) =>
        chosen.every((facet) => facet.of(row).includes(facet.select.value)) &&
        words.every((word) => this.textOf(row).includes(word)),
    );
    const [first, end] = [page * PAGE, Math.min((page + 1) * PAGE, found.length)];
    this.body.replaceChildren(...found.slice(first, end).map((row) => this.line(row)));
    const turn = (label, to, isPossible) =>
      html("button", isPossible ? { click: () => this.show(to) } : { disabled: "" }, label);
    this.foot.replaceChildren();
    if (!found.length) this.foot.append("Nothing matches.");
    else if (end - first < this.rows.length) this.foot.append(`${whole(first + 1)} to ${whole(end)} of ${whole(found.length)}`);
    if (found.length > PAGE) this.foot.append(turn("Previous", page - 1, page > 0), turn("Next", page + 1, end < found.length));
  }

  line(row) {
    const cells = this.columns.map((column) => html("td", { class: column.kind ?? "" }, (column.cell ?? column.key)(row)));
    const line = html("tr", {}, cells);
    if (!this.details) return line;
    const toggle = (event) => {
      if (event.target.closest("a")) return;
      const opens = line.ariaExpanded !== "true";
      line.ariaExpanded = String(opens);
      if (opens) line.after(html("tr", { class: "details" }, html("td", { colspan: cells.length }, this.details(row))));
      else line.nextSibling.remove();
    };
    const keydown = (event) => event.key === "Enter" && toggle(event);
    return filled(line, { tabindex: 0, "aria-expanded": "false", click: toggle, keydown }, []);
  }
}
