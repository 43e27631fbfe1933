// A sortable table, a page at a time. A column is { label, cell(row), value(row) to sort by, hint, kind (its class) }.

import { visit } from "#address";
import { element, number } from "#dom";

const PAGE = 16;

export class Table {
  /** `link` gives a row's address, and `sort` the label and direction of the column to sort by at first. */
  constructor(root, columns, link, [label, direction]) {
    Object.assign(this, { root, columns, link, direction, rows: [], page: 0, current: null });
    this.sortedBy = columns.find((column) => column.label === label);
    this.head = element("tr", {}, ...columns.map((column) => this.#heading(column)));
    this.body = element("tbody");
    this.count = element("span", { "aria-live": "polite" });
    this.back = element("button", { onclick: () => this.#turn(-1) }, "Previous");
    this.next = element("button", { onclick: () => this.#turn(1) }, "Next");
    root.append(
      element("table", { class: "rows" }, element("thead", {}, this.head), this.body),
      element("div", { class: "pager" }, this.count, this.back, this.next),
    );
  }

  show(rows) {
    const keyed = rows.map((row) => ({ row, key: this.sortedBy.value(row) }));
    // Unknown values go last, whichever way the column is sorted.
    const order = (a, b) =>
      Number.isNaN(a.key) - Number.isNaN(b.key) ||
      this.direction * ((a.key > b.key) - (a.key < b.key)) ||
      a.row - b.row;
    this.rows = keyed.sort(order).map(({ row }) => row);
    this.page = 0;
    this.draw();
  }

  /** Marks a row without rebuilding the table, which would lose the keyboard's focus. */
  mark(row) {
    this.current = row;
    for (const node of this.body.children) node.ariaCurrent = Number(node.dataset.row) === row;
  }

  draw() {
    const first = this.page * PAGE;
    const listed = this.rows.slice(first, first + PAGE);
    this.body.replaceChildren(...listed.map((row) => this.#row(row)));
    this.mark(this.current);
    this.columns.forEach((column, i) => {
      const sorted = this.direction > 0 ? "ascending" : "descending";
      this.head.children[i].ariaSort = column === this.sortedBy ? sorted : null;
    });
    this.count.textContent = listed.length
      ? `${number(first + 1)}–${number(first + listed.length)} of ${number(this.rows.length)}`
      : "None";
    this.back.disabled = this.page === 0;
    this.next.disabled = first + PAGE >= this.rows.length;
  }

  #turn(pages) {
    this.page += pages;
    this.draw();
  }

  #heading(column) {
    const sort = () => {
      this.direction = column === this.sortedBy ? -this.direction : 1;
      this.sortedBy = column;
      this.show(this.rows);
    };
    const label = column.value ? element("button", { onclick: sort }, column.label) : column.label;
    return element("th", { class: column.kind ?? null, title: column.hint ?? null }, label);
  }

  #row(row) {
    const href = this.link(row);
    const cells = this.columns.map((column, i) => {
      const content = column.cell(row);
      return element("td", { class: column.kind ?? null }, i ? content : element("a", { href }, content));
    });
    const open = (event) => {
      if (!event.target.closest("a")) visit(href);
    };
    return element("tr", { "data-row": row, onclick: open }, ...cells);
  }
}
