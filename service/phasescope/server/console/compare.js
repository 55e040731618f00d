// Two scans side by side.

import { get } from "./api.js";
import { cells, fill, h, marked, section, table, when } from "./dom.js";
import { amount, envelopes, mainPlot, resultOf } from "./result.js";

function comparison(a, b) {
  const [first, second] = [a, b].map((view) => resultOf(view.status));
  if (!first || !second)
    return section("These scans cannot be compared", h("p", "One has no result."));
  const line = (row) => {
    const other = b.rows.find((each) => each.name === row.name);
    if (!other) return null;
    const [before, after] = [first.quantities[row.name], second.quantities[row.name]];
    const measured = row.measured && other.measured;
    // A share of a value that is near zero would say nothing.
    const change =
      measured &&
      Math.abs(before.value) > 5 * before.sigma &&
      100 * (after.value / before.value - 1);
    const shown =
      change === false ? "" : `${change < 0 ? "−" : "+"}${Math.abs(change).toFixed(1)}%`;
    return h(
      measured ? "tr" : "tr.unmeasured",
      cells(
        measured ? row.label : `${row.label} (not measured)`,
        amount(row),
        amount(other),
        shown,
      ),
    );
  };
  const heading = (name, { status }) => [
    h("a", { href: `#/scan/${status.id}` }, `${name}: ${when(status.created_at)}`),
    h(`div.toned.${status.result.verdict}`, marked(status.result.verdict)),
  ];
  return [
    section(
      "Two scans compared",
      table(["Quantity", heading("A", a), heading("B", b), "Change"], a.rows.map(line)),
    ),
    h("div.pair", mainPlot(a, "A. "), mainPlot(b, "B. ")),
    first.envelope && second.envelope && envelopes({ A: first.envelope, B: second.envelope }),
  ];
}

export function comparePage(...ids) {
  const element = h("div");
  Promise.all([ids[0], ids[1]].map((id) => get(`scans/${id}/view`))).then(
    (views) => fill(element, comparison(...views)),
    (error) => fill(element, section("These scans cannot be compared", h("p", error.message))),
  );
  return { element };
}
