// Redraws the map for another number of clusters, and rings the rows that a reader looks for.
// Whatever comes from the table goes into the page through textContent.
const panel = document.querySelector(".explore");
const data = JSON.parse(panel.querySelector("script").textContent);
const map = panel.parentNode.querySelector("svg");
const [slider, search] = panel.querySelectorAll("input");
const [sizes, matches] = panel.querySelectorAll("output");
const counts = [...new Set([...Object.keys(data.cuts).map(Number), data.k])].sort((a, b) => a - b);
const [dots, rings] = [add(map, "g", { class: "other" }), add(map, "g", { class: "found" })];
const MOST_MATCHES = 6;

function add(parent, name, attributes) {
  const element = parent.appendChild(document.createElementNS(map.namespaceURI, name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
const chosen = () => counts[slider.value];
const labelOf = (row) => (chosen() === data.k ? data.labels[row] : data.cuts[chosen()].charCodeAt(row) - 49);

function step() {
  const k = chosen(), groups = Array.from({ length: k === data.k ? 0 : k }, () => []);
  if (k !== data.k) for (let row = 0; row < data.cuts[k].length; row++) groups[labelOf(row)]?.push(row);
  const total = groups.flat().length, size = map.querySelector(".cut[stroke-linecap]").getAttribute("stroke-width");
  const color = (label) => data.colors[1 + (label % (data.colors.length - 1))];
  map.classList.toggle("stepped", k !== data.k);
  dots.replaceChildren();
  groups.forEach((rows, label) => {
    const d = rows.map((row) => `M${data.x[row] / 2} ${data.y[row] / 2}h.1`).join("");
    add(dots, "path", { d, stroke: color(label), "stroke-width": size });
  });
  groups.forEach((rows, label) => {
    const [x, y] = [data.x, data.y].map((all) => median(rows.map((row) => all[row] / 2)));
    if (rows.length) add(dots, "text", { x, y }).textContent = label;
  });
  const shares = groups.map((rows) => `${Math.round((100 * rows.length) / total)}%`).join(", ");
  sizes.textContent = k === data.k
    ? `${k}, as in the rest of this report.`
    : `${k} clusters would hold ${shares} of the rows. The rest of this report has ${data.k}.`;
  slider.setAttribute("aria-valuetext", k);
  find();
}

function find() {
  const wanted = search.value.trim().toLowerCase(), name = (row) => (data.names[row] ?? "").toLowerCase();
  const isExact = (row) => String(data.numbers[row]) === wanted.replaceAll(",", "") || name(row) === wanted;
  const rows = wanted ? [...data.numbers.keys()].filter((row) => isExact(row) || name(row).includes(wanted)) : [];
  rows.sort((a, b) => isExact(b) - isExact(a) || data.numbers[a] - data.numbers[b]);
  rings.replaceChildren();
  const lines = rows.slice(0, MOST_MATCHES).map((row) => {
    if (data.x[row] > 0) add(rings, "circle", { cx: data.x[row] / 2, cy: data.y[row] / 2, r: 7 });
    const who = data.names[row] ? `${data.names[row]} (row ${data.numbers[row]})` : `Row ${data.numbers[row]}`;
    const without = data.labels[row] < 0 ? "is in no cluster" : "was not tried with this number";
    return `${who} ${labelOf(row) >= 0 ? `is in cluster ${labelOf(row)}` : without}.`;
  });
  if (rows.length > MOST_MATCHES) lines.push(`And ${rows.length - MOST_MATCHES} more.`);
  if (wanted && !rows.length) lines.push(data.isWhole ? "No row matches." : "No row of the map's sample matches.");
  matches.textContent = lines.join("\n");
}

Object.assign(slider, { min: 0, max: counts.length - 1, value: counts.indexOf(data.k), oninput: step });
slider.disabled = counts.length < 2;
search.oninput = find;
panel.hidden = false;
step();
