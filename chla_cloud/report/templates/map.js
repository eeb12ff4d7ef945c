// Map units are metres east and north of the grid's north-west corner.
const FIRST_MARK = 240;
const [rows, columns] = data.shape;
const whole = L.latLngBounds([-data.size[0], 0], [0, data.size[1]]);
const map = L.map("map", {
  crs: L.CRS.Simple, attributionControl: false, zoomSnap: 0, minZoom: -20, maxZoom: Math.log2(40 / data.pixel),
  maxBounds: whole.pad(0.5), scrollWheelZoom: false,
});
map.fitBounds(whole, { padding: [6, 6] });
map.setMinZoom(Math.min(map.getZoom() - 1, map.getMaxZoom()));
// The wheel scrolls the page until the reader turns to the map.
map.on("focus click", () => map.scrollWheelZoom.enable()).on("blur", () => map.scrollWheelZoom.disable());
L.control.scale({ imperial: false }).addTo(map);
if (data.backdrop) L.imageOverlay(data.backdrop, whole, { className: "backdrop", zIndex: 1 }).addTo(map);
const covered = L.latLngBounds([-rows * data.pixel, 0], [0, columns * data.pixel]);
const overlay = L.imageOverlay("data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEAAAAALAAAAAABAAEAAAIA", covered, {
  className: "pixels", zIndex: 2,
}).addTo(map);
let shown = null;

async function decode(layer) {
  const packed = Uint8Array.from(atob(layer.levels), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const levels = new Uint8Array(await new Response(stream).arrayBuffer());
  const palette = new Uint8Array(4 * 256);
  layer.colours?.forEach((colour, level) => palette.set([...colour, 255], 4 * level));
  layer.marks.forEach((mark, number) => {
    const colour = [1, 3, 5].map((at) => parseInt(mark.colour.slice(at, at + 2), 16));
    palette.set([...colour, mark.ground && data.backdrop ? 0 : 255], 4 * (FIRST_MARK + number));
  });
  const words = new Uint32Array(palette.buffer);
  const pixels = new Uint32Array(levels).map((level) => words[level]);
  const canvas = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), columns), 0, 0);
  return { levels, url: canvas.toDataURL() };
}

function drawLegend(layer) {
  const legend = byId("legend");
  legend.replaceChildren();
  if (layer.ramp) {
    const ramp = add(legend, "div", { class: "ramp", style: `background: linear-gradient(to right, ${layer.ramp})` });
    for (const [label, place] of layer.ticks) add(ramp, "span", { style: `left: ${100 * place}%` }, label);
    add(legend, "b", {}, layer.unit);
  }
  for (const mark of layer.marks.filter((mark) => !(mark.ground && data.backdrop))) {
    const key = add(legend, "span");
    add(key, "i", { style: `background: ${mark.colour}` });
    key.append(mark.label);
  }
}

async function show(layer) {
  shown = layer;
  layer.decoded ??= await decode(layer);
  if (shown !== layer) return;
  overlay.setUrl(layer.decoded.url);
  drawLegend(layer);
  byId("reading").textContent = "";
  Object.assign(byId("notice"), { hidden: !layer.note, textContent: layer.note });
  byId("map").dataset.layer = layer.title;
}

function offer(parent, labels, choose) {
  parent.replaceChildren();
  const buttons = labels.map((label) => add(parent, "button", {}, label));
  buttons.forEach((button, number) => {
    button.onclick = () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      choose(number);
    };
  });
  buttons[0].click();
}

const groups = [...new Set(data.layers.map((layer) => layer.group))];
offer(byId("groups"), groups, (number) => {
  const members = data.layers.filter((layer) => layer.group === groups[number]);
  offer(byId("members"), members.map((layer) => layer.title), (member) => show(members[member]));
  byId("members").style.display = members[0].named ? "" : "none";
});

let pointedZone = null;
map.on("mousemove click", ({ latlng }) => {
  const [row, column] = [Math.floor(-latlng.lat / data.pixel), Math.floor(latlng.lng / data.pixel)];
  let reading = "";
  if (shown.decoded && row >= 0 && row < rows && column >= 0 && column < columns) {
    const level = shown.decoded.levels[row * columns + column];
    reading = level < FIRST_MARK ? `${shown.readings[level]} ${shown.unit}` : shown.marks[level - FIRST_MARK].label;
  }
  byId("reading").textContent = reading && pointedZone ? `${reading} (in ${pointedZone.name})` : reading;
});
if (data.pixel > data.native) byId("thinning").textContent = `One pixel in every ${data.pixel} m is shown.`;

const PLAIN = { color: "#1c2730", weight: data.zones.length > 30 ? 0.5 : 1.2, opacity: 0.7, fillOpacity: 0 };
const outlines = data.zones.map((zone, number) => {
  add(byId("zone"), "option", { value: number }, zone.name);
  return L.geoJSON(zone.outline, { style: PLAIN })
    .on("click", () => chooseZone(number))
    .on("mouseover", () => (pointedZone = zone))
    .on("mouseout", () => (pointedZone = null));
});
// The largest first, so that a zone inside another can be clicked.
for (const number of [...outlines.keys()].sort((a, b) => data.zones[b].area - data.zones[a].area)) outlines[number].addTo(map);

function chooseZone(number) {
  byId("zone").value = number;
  outlines.forEach((outline, other) => outline.setStyle(other === number ? { color: "#ff7f0e", weight: 3, opacity: 1 } : PLAIN));
  drawSeries(data.zones[number]);
}

byId("zone").onchange = window.onresize = () => chooseZone(+byId("zone").value);
for (const button of document.querySelectorAll("[data-zone]")) {
  button.onclick = () => {
    chooseZone(+button.dataset.zone);
    byId("series").scrollIntoView({ block: "end" });
  };
}
window.onbeforeprint = () => document.querySelectorAll("details").forEach((details) => (details.open = true));
chooseZone(0);
