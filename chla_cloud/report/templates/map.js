// The map: Leaflet moves it, painting.js draws it. Its units are metres.
const MARGIN = 0.25; // of the view, painted beyond each edge
const whole = L.latLngBounds([0, 0], data.size);
const map = L.map("map", {
  crs: L.CRS.Simple, attributionControl: false, zoomSnap: 0, minZoom: -20, maxZoom: Math.log2(40 / Math.abs(pixelWidth)),
  maxBounds: whole.pad(1), scrollWheelZoom: false, keyboardPanDelta: 24,
});
const showWhole = () => map.fitBounds(whole, { padding: [6, 6] });
showWhole();
const wholeZoom = map.getZoom();
map.setMinZoom(Math.min(map.getZoom() - 1, map.getMaxZoom()));
// The wheel scrolls the page until the reader turns to the map.
map.on("focus click", () => map.scrollWheelZoom.enable()).on("blur", () => map.scrollWheelZoom.disable());
L.control.scale({ imperial: false }).addTo(map);
if (data.backdrop) L.imageOverlay(data.backdrop, whole, { className: "backdrop", zIndex: 1 }).addTo(map);
const canvas = document.createElement("canvas");
const context = canvas.getContext("2d");
const overlay = L.svgOverlay(canvas, whole, { zIndex: 2 }).addTo(map);
let layer, chosen, shown, cursor;

function paint() {
  if (!layer?.unpacked || !map.getSize().x) return;
  const bounds = map.getBounds().pad(MARGIN);
  const { x: width, y: height } = map.getSize().multiplyBy(1 + 2 * MARGIN);
  const view = { west: bounds.getWest(), north: bounds.getNorth(), scale: 2 ** map.getZoom(), width, height };
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  context.scale(canvas.width / width, canvas.height / height);
  paintPixels(context, layer, view);
  paintZones(context, layer, view, shown, chosen);
  overlay.setBounds(bounds);
}

function zoneAtCursor() {
  const { lng, lat } = map.containerPointToLatLng(cursor);
  return zoneAt(context, lng, lat, 2 ** map.getZoom(), shown);
}

function readCursor() {
  if (!cursor || !layer?.unpacked) return;
  const { lng, lat } = map.containerPointToLatLng(cursor);
  const [level, zone] = [levelAt(layer, lng, lat), zoneAtCursor()];
  let reading = layer.levels ? "no water is mapped here" : (zone?.verdict ?? "");
  if (level >= FIRST_MARK) reading = layer.marks[level - FIRST_MARK].label;
  else if (level >= 0) reading = `${layer.readings[level]} ${layer.unit}`;
  byId("reading").textContent = zone && zones.length > 1 ? `${reading} (${zone.name})` : reading;
}

// A mouse has its own pointer. A finger or the keyboard gets a cursor, which stays while the map moves beneath it.
function placeCursor(point, isDrawn) {
  cursor = point;
  byId("cursor").hidden = !isDrawn;
  Object.assign(byId("cursor").style, { left: `${point.x}px`, top: `${point.y}px` });
  readCursor();
}

function drawLegend() {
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

async function showLayer(wanted) {
  layer = wanted;
  wanted.unpacked ??= await unpackLayer(wanted);
  if (layer !== wanted) return;
  paint();
  drawLegend();
  readCursor();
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
  parent.style.display = labels.length > 1 ? "" : "none";
  buttons[0].click();
}

function offerLayers() {
  const layers = [...data.layers];
  const verdicts = [...new Set(zones.map((zone) => zone.verdict))];
  if (zones.length > 1 && verdicts.join() !== "too little data") {
    const marks = verdicts.map((verdict) => ({ label: verdict, colour: VERDICT_COLOURS[verdict] }));
    layers.splice(byId("search") ? 0 : 1, 0, { group: "Verdicts", title: "Verdicts", marks });
  }
  const groups = [...new Set(layers.map((one) => one.group))];
  offer(byId("groups"), groups, (number) => {
    const members = layers.filter((one) => one.group === groups[number]);
    offer(byId("members"), members.map((one) => one.title), (member) => showLayer(members[member]));
  });
}

function chooseZone(zone) {
  chosen = zone;
  byId("zone-name").textContent = zone.name;
  byId("zone-reason").textContent = zone.sentence;
  for (const button of document.querySelectorAll("#matches [data-zone]")) {
    button.setAttribute("aria-pressed", +button.dataset.zone === zone.number);
  }
  showSeries(zone);
  paint();
}

function goToZone(zone) {
  const [west, south, east, north] = zone.bounds;
  const maxZoom = Math.log2(8 / Math.abs(pixelWidth));
  map.fitBounds([[south, west], [north, east]], { padding: [30, 30], maxZoom, animate: false });
  chooseZone(zone);
  document.querySelector(".view").scrollIntoView({ block: "nearest" });
}

function startMap() {
  const element = byId("map");
  const chooseAtCursor = () => zoneAtCursor() && chooseZone(zoneAtCursor());
  element.onpointermove = (event) => event.pointerType === "mouse" && placeCursor(map.mouseEventToContainerPoint(event), false);
  map.on("click", ({ containerPoint, originalEvent }) => {
    placeCursor(containerPoint, originalEvent.pointerType !== "mouse");
    chooseAtCursor();
  });
  const centreCursor = () => placeCursor(map.getSize().divideBy(2), true);
  element.onfocus = () => element.matches(":focus-visible") && centreCursor();
  element.onkeydown = (event) => {
    if (event.target !== element) return;
    centreCursor();
    if (event.key === "Enter") chooseAtCursor();
  };
  byId("whole").onclick = showWhole;
  map.on("zoomend", () => (byId("whole").hidden = map.getZoom() <= wholeZoom + 0.1));
  map.on("move", readCursor).on("moveend", paint).on("resize", () => showSeries(chosen));
  offerLayers();
}
