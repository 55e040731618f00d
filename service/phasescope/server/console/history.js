// The archive: a search, a trend, and a page of scans at a time.

import { action, get, labels } from "./api.js";
import { cells, fill, h, marked, section, table, when } from "./dom.js";
import { draw, plot, trend } from "./plots.js";
import { amount } from "./result.js";

const PAGE = 50;
// Kept while another page is looked at.
const kept = { search: "", offset: 0, quantity: "norm_emit_x_m" };

export function historyPage() {
  const search = h("input", {
    type: "search",
    value: kept.search,
    size: 44,
    maxLength: 200,
    ariaLabel: "Search",
    placeholder: "Date, operator, verdict, note…",
  });
  const choices = Object.entries(labels.quantities).map(([value, { label }]) =>
    h("option", { value, selected: value === kept.quantity }, label),
  );
  const quantity = h("select", { ariaLabel: "Quantity" }, choices);
  const [chart, list, count] = [
    plot("The quantity over time"),
    h("div"),
    h("span", { role: "status" }),
  ];
  const turn = (step) => () => {
    kept.offset += step * PAGE;
    load();
  };
  const [newer, older] = [
    h("button", { onclick: turn(-1) }, "Newer"),
    h("button", { onclick: turn(1) }, "Older"),
  ];
  const ticked = new Set();
  const compare = h(
    "button",
    {
      disabled: true,
      onclick: () => (location.hash = `#/compare/${[...ticked].sort().join("/")}`),
    },
    "Compare two ticked scans",
  );
  let [referenceId, seen, newest] = [null, null, 0];

  function line(scan) {
    const tick = h("input", {
      type: "checkbox",
      checked: ticked.has(scan.id),
      disabled: !scan.emittances.length,
      ariaLabel: `Compare ${scan.id}`,
    });
    tick.onchange = () => {
      ticked[tick.checked ? "add" : "delete"](scan.id);
      compare.disabled = ticked.size !== 2;
    };
    const outcome = scan.verdict ?? scan.state;
    const emittance = (plane) =>
      scan.emittances
        .filter((row) => row.name.includes(`_${plane}_`))
        .map((row) => h("span.nowrap", amount(row)));
    return h(
      "tr",
      cells(
        tick,
        h(
          "a.nowrap",
          { href: `#/scan/${scan.id}` },
          when(scan.created_at),
          scan.id === referenceId && " ★",
        ),
        h(`span.toned.nowrap.${outcome}`, { title: scan.message }, marked(outcome)),
        emittance("x"),
        emittance("y"),
        [scan.operator ?? scan.source, scan.file_name].filter(Boolean).join(", "),
        scan.note.slice(0, 120),
      ),
    );
  }

  function load() {
    const [mine, words] = [++newest, `search=${encodeURIComponent(kept.search)}`];
    get(`scans?${words}&offset=${kept.offset}&limit=${PAGE}`).then(
      ({ total, scans }) => {
        if (mine !== newest) return;
        fill(
          list,
          table(
            ["", "Started", "Outcome", "Emittance x", "Emittance y", "By", "Note"],
            scans.map(line),
          ),
        );
        fill(
          count,
          total
            ? `${kept.offset + 1} to ${kept.offset + scans.length} of ${total.toLocaleString("en")}`
            : "No scan matches.",
        );
        [newer.disabled, older.disabled] = [kept.offset === 0, kept.offset + PAGE >= total];
      },
      (error) => fill(count, error.message),
    );
    action(async () => {
      const points = await get(`trend?${words}&quantity=${kept.quantity}`);
      if (mine !== newest) return;
      await draw(chart, () => trend(points, kept.quantity, referenceId));
      chart.removeAllListeners?.("plotly_click");
      chart.on?.(
        "plotly_click",
        (click) => (location.hash = `#/scan/${click.points[0].customdata}`),
      );
    })();
  }

  let typing = null;
  search.oninput = () => {
    Object.assign(kept, { search: search.value, offset: 0 });
    clearTimeout(typing);
    typing = setTimeout(load, 120);
  };
  quantity.onchange = () => {
    kept.quantity = quantity.value;
    load();
  };

  function onEvent({ report, status }) {
    const now = [report.reference_id, status?.id, status?.state].join();
    referenceId = report.reference_id;
    if (now !== seen) load();
    seen = now;
  }

  const key = h(
    "p.quiet",
    "The newest 2,000 that match. ● good, ✕ doubtful, ★ the reference. Click one to open it.",
  );
  const element = h(
    "div",
    section("Trend", h("div.buttons", search, quantity), chart, key),
    section("Scans", h("div.buttons", compare, newer, older, count), list),
  );
  return { element, onEvent };
}
