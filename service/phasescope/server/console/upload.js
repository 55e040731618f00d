// Reconstructing a file, and asking for whatever the file does not say.

import { call, labels, once } from "./api.js";
import { fill, h, section } from "./dom.js";

let file = null;

function field([name, schema]) {
  const kind = schema.anyOf?.[0] ?? schema;
  const input = kind.enum
    ? h(
        "select",
        ["", ...kind.enum].map((choice) => h("option", choice)),
      )
    : h("input", {
        type: { boolean: "checkbox", number: "number", integer: "number" }[kind.type] ?? "text",
        step: "any",
      });
  if (kind.type === "object") input.placeholder = "role=value; role=value";
  Object.assign(input, { name, kind: kind.type });
  return h("label", name, input, h("span.quiet", schema.description));
}

function hint({ kind, name, value, checked }) {
  if (kind === "boolean") return checked || undefined;
  if (!value.trim()) return undefined;
  if (kind !== "object") return kind === "string" ? value : Number(value);
  return Object.fromEntries(
    value
      .split(/;|,(?=\s*\w+\s*=)/)
      .filter((pair) => pair.trim())
      .map((pair) => {
        const [, role, said] = pair.match(/^\s*(\w+)\s*=\s*(.*?)\s*$/) ?? [];
        if (!role) throw new Error(`In ${name}, "${pair.trim()}" is not of the form role=value.`);
        return [role, said];
      }),
  );
}

const picker = h("input", {
  type: "file",
  ariaLabel: "A scan file",
  onchange: () => offerFile(picker.files),
});
const said = h("p", { role: "alert", id: "upload-said" });
const hints = h(
  "details.hints",
  h("summary", "Say what the file does not: columns, units, a quadrupole…"),
  Object.entries(labels.hints).map(field),
);
const again = h("button.primary", { hidden: true }, "Read it again");
const form = h(
  "form",
  {
    onsubmit: (event) => {
      event.preventDefault();
      send();
    },
  },
  said,
  again,
  hints,
);

async function send() {
  if (!file) return;
  said.className = "";
  fill(said, `Reading ${file.name}…`);
  try {
    const inputs = [...hints.querySelectorAll("[name]")];
    const body = new FormData();
    body.append(
      "hints",
      JSON.stringify(Object.fromEntries(inputs.map((input) => [input.name, hint(input)]))),
    );
    body.append("file", file);
    const { id } = await call("POST", "reconstructions", body, once());
    form.reset(); // What was said of this file must not be applied to the next.
    [file, picker.value, again.hidden, hints.open] = [null, "", true, false];
    fill(said);
    location.hash = `#/scan/${id}`;
  } catch (error) {
    said.className = "toned bad";
    fill(said, `${file.name}: ${error.message}`);
    [again.hidden, hints.open] = [false, true];
  }
}

export function offerFile(files) {
  location.hash = "#/file";
  if (files.length > 1)
    return void fill(said, "Drop one file at a time. Zip a folder of frames first.");
  [file] = files;
  send();
}

export function filePage() {
  const kinds =
    "NPZ, HDF5, MAT or JSON; a zip of TIFF or PNG frames with their table; or a CSV, TSV or xlsx table of sizes.";
  const drop = h(
    "div.drop",
    h("p", "Drop a scan file anywhere on this page, or choose one."),
    picker,
    h("p.quiet", kinds),
  );
  return { element: section("Reconstruct a file", drop, form) };
}
