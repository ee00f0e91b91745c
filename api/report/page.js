// Draws the report from the data that data.cpp writes. Names from the model are only ever set as text.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { figures } = data;
const tensors = data.tensors.map(([name, module, folded, origin, picture, compute, traffic]) => {
  const { layout, bytes } = data.pictures[picture];
  const weight = origin === "weight" ? bytes : 0;
  const words = `${name}\n${module}\n${folded}\n${origin}\n${layout}`.toLowerCase();
  return { name, module, folded, origin, picture: data.pictures[picture], compute, traffic, weight, words };
});
const deviceCount = data.axes.reduce((count, [, size]) => count * size, 1);

// A page holds only so many rows and cells at a time, which keeps it quick whatever the model's size.
const ROWS_AT_A_TIME = 100;
const MOST_CELLS = 1024;
const MOST_DEVICES_A_SIDE = 16;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(byId("memory").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const range = (count) => Array.from({ length: count }, (_, i) => i);
const total = (items, value) => items.reduce((sum, item) => sum + value(item), 0);
const largest = (items, value) => items.reduce((best, item) => (value(item) > value(best) ? item : best), items[0]);
const cells = (...contents) => contents.map((content) => element("td", {}, content));
const breakable = (path) => path.split(/(?<=\.)/).flatMap((part) => [part, element("wbr", {})]);
const share = (seconds) => `${((100 * seconds) / (figures.seconds || 1)).toFixed(1)}%`;
const colour = (index, lightness = 76) => `hsl(${(215 + index * 137.5) % 360} 62% ${lightness}%)`;

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function secondsText(seconds) {
  const unit = seconds > 0 ? Math.min(Math.max(Math.ceil(-Math.log10(seconds) / 3), 0), 3) : 0;
  return `${Number((seconds * 1000 ** unit).toPrecision(4))} ${["s", "ms", "µs", "ns"][unit]}`;
}

function bytesText(bytes) {
  const unit = bytes >= 1 ? Math.min(Math.floor(Math.log2(bytes) / 10), 5) : 0;
  return `${(bytes / 1024 ** unit).toFixed(unit ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][unit]}`;
}

// Appends a row for each item, a batch at a time. `more` wraps the button that asks for the next batch.
function* inBatches(items, rowsOf, more, start = 0) {
  const end = start + ROWS_AT_A_TIME;
  for (const item of items.slice(start, end)) yield* rowsOf(item);
  if (items.length <= end) return;
  const row = more(element("button", {}, `Show more of the ${items.length - end} left`));
  row.onclick = () => row.replaceWith(...inBatches(items, rowsOf, more, end));
  yield row;
}

function showHeader() {
  const mesh = data.axes.map(([name, size]) => `${name}=${size}`).join(",");
  document.title = `${data.model} on ${mesh}`;
  byId("model").textContent = data.model;
  byId("setting").textContent =
    `${data.training ? "A training step" : "Inference"} on the mesh ${mesh} of the cluster ${data.cluster}; ` +
    `${figures.nodes} nodes. Times are estimates.`;
  byId("warnings").append(...data.warnings.map((warning) => element("li", {}, warning)));
}

// Roughly a lane's width. A browser widens a thinner span to one pixel, so such a span is drawn paler.
const LANE_PIXELS = 1000;
const SPAN_NAMES = {
  forward: "Forward",
  recompute: "Recompute",
  backward: "Backward",
  update: "Update",
  exposed: "Exposed traffic",
  hidden: "Hidden traffic",
};

const termList = (rows) => rows.flatMap(([label, text]) => [element("dt", {}, label), element("dd", {}, text)]);

function showTimeline({ seconds, earlier_seconds, lanes, totals, thinned }) {
  const spanBox = ([kind, begin, end]) =>
    element("i", {
      className: `span-${kind}`,
      title: `${SPAN_NAMES[kind]}, ${secondsText((end - begin) * seconds)}`,
      style: `left: ${100 * begin}%; width: ${100 * (end - begin)}%; opacity: ${Math.max((end - begin) * LANE_PIXELS, 0.15)}`,
    });
  for (const { name, spans } of lanes) {
    const lane = element("div", { className: "lane", role: "img", ariaLabel: `${name} over time` }, ...spans.map(spanBox));
    byId("timeline").append(element("span", {}, name), lane);
  }
  byId("timeline").append(element("div", { className: "ticks" }, ...[0, 0.5, 1].map((at) => element("span", {}, secondsText(at * seconds)))));
  for (const [kind, name] of Object.entries(SPAN_NAMES).filter(([each]) => each in totals)) {
    const swatch = element("i", { className: `swatch span-${kind}` });
    byId("legend").append(element("li", {}, swatch, name, element("small", {}, secondsText(totals[kind]))));
  }
  const earlier = figures.training.microbatches - 1;
  byId("timeline-note").textContent = [
    earlier > 0
      ? `The last microbatch and the update. ${earlier} more ${earlier > 1 ? "come" : "comes"} before, in ${secondsText(earlier_seconds)}.`
      : "The whole step, which is one microbatch and the update.",
    totals.exposed || totals.hidden ? "The device waits for exposed traffic, and computes during hidden traffic." : "",
    thinned ? "Spans too short to see are gathered by kind." : "",
  ].join(" ");
}

function showStep() {
  byId("step").hidden = data.facts.length === 0;
  byId("facts").append(...termList(data.facts));
  if (data.timeline?.lanes.length) showTimeline(data.timeline);
}

// Those that add up to the step, and those that do not since some of their time is hidden.
function timeParts() {
  const byAxes = [...grouped(figures.traffic, (each) => each.over)].map(([over, traffic]) => ({
    name: `Traffic over ${over}`,
    seconds: total(traffic, (each) => each.seconds),
    received: `${total(traffic, (each) => each.count)} collectives, ${bytesText(total(traffic, (each) => each.bytes))}`,
  }));
  const compute = { name: "Compute", seconds: figures.compute_seconds };
  const launches = figures.launch_seconds > 0 ? [{ name: "Waiting for launches", seconds: figures.launch_seconds }] : [];
  if (figures.bubble_seconds > 0) launches.push({ name: "Waiting for other stages", seconds: figures.bubble_seconds });
  if (!(figures.hidden_seconds > 0)) return [[compute, ...byAxes, ...launches], []];
  return [
    [compute, { name: SPAN_NAMES.exposed, seconds: Math.max(figures.exposed_seconds, 0) }, ...launches],
    [{ name: SPAN_NAMES.hidden, seconds: figures.hidden_seconds }, ...byAxes.map((part) => ({ ...part, name: `${part.name}, hidden or not` }))],
  ];
}

function showTime() {
  const [parts, asides] = timeParts();
  parts.forEach(({ name, seconds, received = "" }, index) => {
    const paint = `background: ${colour(index, 56)};`;
    byId("time-bar").append(element("div", { title: name, style: `${paint} flex: ${(100 * seconds) / figures.seconds}` }));
    const label = element("span", {}, element("i", { className: "swatch", style: paint }), name);
    byId("time-parts").append(element("tr", {}, ...cells(label, received, secondsText(seconds), share(seconds))));
  });
  for (const { name, seconds, received = "" } of asides) {
    byId("time-parts").append(element("tr", { className: "aside" }, ...cells(name, received, secondsText(seconds), "")));
  }
  const gap = (100 * (figures.seconds - figures.lower_bound_seconds)) / (figures.seconds || 1);
  byId("time").textContent = `${secondsText(figures.seconds)} a step`;
  byId("bound").hidden = figures.lower_bound_seconds === 0;
  byId("bound").textContent = `No plan in the search space is ${gap < 0.005 ? "" : `more than ${gap.toFixed(2)}% `}faster.`;
}

function showMemory() {
  const [width, base, moments] = [600, 152, data.memory.length];
  const resident = figures.weight_bytes + (figures.optimizer_bytes ?? 0);
  // A limit far above the peak would flatten the curve, so it is drawn at the top and said to be off the scale.
  const onScale = data.limit <= 4 * figures.peak_bytes;
  const top = onScale ? data.limit : 1.3 * figures.peak_bytes || 1;
  const y = (bytes) => base - (bytes / top) * (base - 18);
  const span = (x) => [Math.floor((x * moments) / width), Math.ceil(((x + 1) * moments) / width)];
  const worstAt = (x) => largest(range(span(x)[1] - span(x)[0]).map((i) => i + span(x)[0]), (at) => data.memory[at]);
  const outline = range(width).map((x) => `V${y(data.memory[worstAt(x)] ?? resident)}h1`);
  byId("memory").append(
    shape("path", { class: "all", d: `M0 ${base}${outline.join("")}V${base}z` }),
    shape("rect", { class: "resident", y: y(resident), width, height: base - y(resident) }),
    shape("line", { class: "limit", x2: width, y1: y(top), y2: y(top) }),
    shape("text", { y: 13 }, `limit ${bytesText(data.limit)}${onScale ? "" : ", off the scale"}`),
    shape("text", { y: 166 }, data.training ? "forward" : "first node"),
    shape("text", { x: width, y: 166, "text-anchor": "end" }, data.training ? "backward" : "last node"),
  );
  const describe = (at) => {
    const back = at >= data.nodes.length;
    const place = data.nodes[back ? moments - 1 - at : at];
    byId("moment").textContent =
      (place === undefined ? "" : `${bytesText(data.memory[at])} at ${place}${back ? ", going back" : ""}. `) +
      `The dark band is ${bytesText(resident)} of weights${data.training ? ", gradients and optimiser state" : ""}.`;
  };
  const peak = largest(range(moments), (at) => data.memory[at]);
  byId("memory").onmousemove = (event) => {
    const { x } = new DOMPoint(event.clientX, 0).matrixTransform(byId("memory").getScreenCTM().inverse());
    describe(worstAt(Math.min(Math.max(Math.floor(x), 0), width - 1)));
  };
  byId("memory").onmouseleave = () => describe(peak);
  describe(peak);
  byId("peak").textContent = `${bytesText(figures.peak_bytes)} a device at the peak`;
}

function costCells(members) {
  const text = (value, format) => (total(members, value) > 0 ? format(total(members, value)) : "");
  return cells(
    text((each) => each.compute, secondsText),
    text((each) => each.traffic, secondsText),
    text((each) => each.weight, bytesText),
  );
}

const moreRow = (button) => element("tr", { className: "more" }, element("td", { colSpan: 5 }, button));

function tensorRow(tensor) {
  const place = tensor.module === tensor.folded ? "" : ` in ${tensor.module}`;
  const label = element("button", {}, tensor.name, element("small", {}, `${tensor.origin} ${tensor.picture.layout}${place}`));
  const row = element("tr", { className: "member" }, ...cells(label, ""), ...costCells([tensor]));
  row.onclick = () => {
    showTensor(tensor);
    row.classList.add("selected");
  };
  return row;
}

function layerRows([title, members], open) {
  const repeats = new Set(members.map((each) => each.module)).size;
  const toggle = element("button", { ariaExpanded: String(open) }, ...breakable(title));
  const row = element("tr", { className: "layer" }, ...cells(toggle, repeats > 1 ? `× ${repeats}` : ""), ...costCells(members));
  row.onclick = () => {
    while (row.nextSibling?.matches(".member, .more:not(.layers)")) row.nextSibling.remove();
    row.replaceWith(...layerRows([title, members], !open));
    if (document.activeElement === document.body) focusLayer(title);
  };
  return [row, ...(open ? inBatches(members, (tensor) => [tensorRow(tensor)], moreRow) : [])];
}

function focusLayer(title) {
  [...document.querySelectorAll(".layer button")].find((each) => each.textContent === title).focus({ preventScroll: true });
}

function showLayers() {
  const wanted = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = tensors.filter((tensor) => wanted.every((word) => tensor.words.includes(word)));
  const layers = [...grouped(found, (tensor) => tensor.folded || `(${tensor.origin})`)];
  const open = found.length <= ROWS_AT_A_TIME / 4 || (wanted.length > 0 && layers.length <= 2);
  const moreLayers = (button) => Object.assign(moreRow(button), { className: "more layers" });
  const rows = [...inBatches(layers, (layer) => layerRows(layer, open), moreLayers)];
  byId("layers").tBodies[0].replaceChildren(...(rows.length ? rows : [element("tr", {}, ...cells("Nothing matches."))]));
}

// Where a device stands along the axes that cut a dimension.
const positionIn = (dim, rank) => dim.axes.reduce((at, [stride, size]) => at * size + (Math.floor(rank / stride) % size), 0);

function sliceText(dim, rank) {
  const runs = dim.pieces[positionIn(dim, rank)].map((run) => run.join(":"));
  if (dim.axes.length === 0) return ":";
  return runs.length > 3 ? `${runs[0]} ${runs[1]} …` : runs.join(" ") || "none";
}

// "0-3, 8"
function ranksText(ranks) {
  const runs = [...grouped(ranks.entries(), ([index, rank]) => rank - index).values()];
  const texts = runs.map((run) => (run.length > 2 ? `${run[0][1]}–${run.at(-1)[1]}` : run.map(([, rank]) => rank).join(", ")));
  return texts.length > 4 ? `${texts[0]}, ${texts[1]}, … ${texts.at(-1)}` : texts.join(", ");
}

// The two dimensions that are drawn, as rows and columns: split ones first, and then the last.
function drawnDims(dims) {
  const order = range(dims.length).sort((a, b) => (dims[b].axes.length > 0) - (dims[a].axes.length > 0) || b - a);
  return order.slice(0, 2).sort((a, b) => a - b);
}

function showPicture({ dims, pending, reduce }) {
  const drawn = drawnDims(dims);
  const unit = { extent: 1, axes: [], pieces: [[[0, 1]]] };
  const [rows, columns] = [unit, unit, ...drawn.map((index) => dims[index])].slice(-2);
  const partOf = (rank) => positionIn(rows, rank) * columns.pieces.length + positionIn(columns, rank);
  const reach = (dim) => (dim.cut ? dim.pieces[0].at(-1)[0] : dim.extent) || 1;
  const percent = (dim, [begin, end]) => [begin, end - begin].map((length) => `${(100 * length) / reach(dim)}%`);
  const boxes = [];
  for (const [part, ranks] of grouped(range(deviceCount), partOf)) {
    for (const down of rows.pieces[positionIn(rows, ranks[0])]) {
      for (const across of columns.pieces[positionIn(columns, ranks[0])]) {
        const [[top, height], [left, width]] = [percent(rows, down), percent(columns, across)];
        boxes.push({ ranks, style: { top, height, left, width, background: colour(part) } });
      }
    }
  }
  byId("picture").replaceChildren(
    ...boxes.slice(0, MOST_CELLS).map(({ ranks, style }) => {
      const box = element("div", { title: `Devices ${ranksText(ranks)}` }, boxes.length <= 64 ? ranksText(ranks) : "");
      Object.assign(box.style, style);
      return box;
    }),
  );
  byId("picture-note").textContent = [
    ["A scalar.", `Dimension ${drawn[0]} runs across.`, `Dimension ${drawn[0]} runs down and ${drawn[1]} across.`][drawn.length],
    "Each part names the devices that hold it.",
    dims.some((dim, index) => dim.axes.length > 0 && !drawn.includes(index)) ? "Other dimensions are split too, as below." : "",
    rows.cut || columns.cut || boxes.length > MOST_CELLS ? "Only the first parts are drawn; the pattern goes on." : "",
    pending ? `The devices along ${pending} hold operands of a ${reduce} that is still pending.` : "",
  ].join(" ");
  showDevices(dims, partOf);
}

function showDevices(dims, partOf) {
  const [lastName, lastSize] = data.axes.at(-1) ?? ["", 1];
  const first = (count) => range(Math.min(count, MOST_DEVICES_A_SIDE));
  const heading = (text) => element("th", {}, text);
  const rowName = (row) =>
    data.axes.slice(0, -1).reduceRight(
      ([text, rest], [name, size]) => [`${name}=${rest % size} ${text}`, Math.floor(rest / size)], ["", row])[0];
  const device = (rank) =>
    element("td", { style: `background: ${colour(partOf(rank))}` }, element("b", {}, `Device ${rank}`),
      `[${dims.map((dim) => sliceText(dim, rank)).join(", ")}]`);
  const rest = (count) => (count > MOST_DEVICES_A_SIDE ? [heading(`and ${count - MOST_DEVICES_A_SIDE} more`)] : []);
  byId("devices").replaceChildren(
    element("tr", {}, heading(""), ...first(lastSize).map((column) => heading(`${lastName}=${column}`)), ...rest(lastSize)),
    ...first(deviceCount / lastSize).map((row) =>
      element("tr", {}, heading(rowName(row)), ...first(lastSize).map((column) => device(row * lastSize + column)))),
    element("tr", {}, ...rest(deviceCount / lastSize)),
  );
}

function showTensor(tensor) {
  const { type, layout, bytes } = tensor.picture;
  byId("layers").querySelector(".selected")?.classList.remove("selected");
  byId("tensor-name").textContent = tensor.name;
  byId("tensor-facts").textContent =
    `${type} as ${layout}, at most ${bytesText(bytes)} a device; ${tensor.origin}${tensor.module ? ` in ${tensor.module}` : ""}`;
  showPicture(tensor.picture);
  const own = data.explanation.collectives.filter((entry) => entry.tensors.includes(tensor.name));
  const unsplit = data.explanation.unsplit.filter((entry) => entry.tensors.includes(tensor.name));
  byId("tensor-reasons").replaceChildren(...own.map((entry) => reasonBlock(entry, false)), ...unsplit.map(unsplitBlock));
}

function unsplitBlock(entry) {
  return element("details", {}, element("summary", {}, entry.title), element("dl", {}, ...termList(entry.lines)));
}

function reasonBlock(entry, open) {
  const lines = entry.pins ? entry.lines : [...entry.lines, ["Reason", data.explanation.warning ?? "`shardwright explain` finds it, given the tensor's name"]];
  return element("details", { open },
    element("summary", {}, element("span", {}, `${secondsText(entry.seconds)}, ${share(entry.seconds)}`), entry.title),
    element("dl", {}, ...termList(lines)));
}

function showReasons() {
  const entries = data.explanation.collectives;
  const blocksOf = (entry) => {
    const block = reasonBlock(entry, entry === entries[0]);
    const onclick = () => {
      showTensor(tensors.find((tensor) => tensor.name === entry.tensor));
      byId("tensor").scrollIntoView();
    };
    block.append(element("button", { className: "link", onclick }, "Show the tensor"));
    return [block];
  };
  byId("traffic").textContent = entries.length ? `${bytesText(figures.received_bytes)} received by a device` : "none";
  byId("reasons").append(...inBatches(entries, blocksOf, (button) => element("p", { className: "link" }, button)));
}

showHeader();
showStep();
showTime();
showMemory();
showLayers();
showReasons();
byId("search").oninput = showLayers;
if (tensors.length > 0) showTensor(largest(tensors, (tensor) => tensor.traffic || tensor.weight * Number.EPSILON ** 2));
