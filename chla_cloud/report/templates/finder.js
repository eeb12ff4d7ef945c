// The list of zones, with its search, order and filter.
const PAGE = 50;
const descending = (value) => (a, b) => (value(b) ?? -1e99) - (value(a) ?? -1e99);
const negated = (value) => (value === null ? null : -value);
const alphabet = new Intl.Collator(undefined, { numeric: true });
const ORDERS = {
  verdict: (a, b) => a.number - b.number,
  name: (a, b) => alphabet.compare(a.name, b.name),
  most: descending((zone) => zone.mean),
  least: descending((zone) => negated(zone.mean)),
  rise: descending((zone) => zone.percent),
  fall: descending((zone) => negated(zone.percent)),
  area: descending((zone) => zone.area),
};
const withoutAccents = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

function listZones(matches, start) {
  const list = byId("matches");
  for (const zone of matches.slice(start, start + PAGE)) {
    const button = add(add(list, "li"), "button", { "data-zone": zone.number, "aria-pressed": zone === chosen });
    add(button, "i", { style: `background: ${VERDICT_COLOURS[zone.verdict]}` });
    add(button, "b", {}, zone.name);
    const facts = [
      zone.verdict !== "too little data" && zone.verdict,
      zone.percent !== null && `${signed(zone.percent)}% a year`,
      zone.mean === null ? "not seen clear" : `${rounded(zone.mean)}\u00a0mg/\u2060m³`,
    ];
    add(button, "small", {}, facts.filter(Boolean).join(" · "));
  }
  if (start + PAGE >= matches.length) return;
  const more = add(list, "li");
  add(more, "button", { class: "more" }, "Show more").onclick = () => {
    more.remove();
    listZones(matches, start + PAGE);
    list.children[start + PAGE].firstChild.focus();
  };
}

function findZones() {
  const words = withoutAccents(byId("search")?.value ?? "").split(/\s+/);
  const verdict = byId("filter")?.value;
  shown = zones.filter((zone) => !verdict || zone.verdict === verdict);
  if (!byId("finder")) return;
  const matches = shown.filter((zone) => words.every((word) => (zone.plain ??= withoutAccents(zone.name)).includes(word)));
  matches.sort(ORDERS[byId("sorting")?.value ?? "verdict"]);
  byId("found").textContent = `${matches.length < zones.length ? `${matches.length} of ` : ""}${zones.length} zones`;
  byId("matches").replaceChildren();
  listZones(matches, 0);
  paint();
}

unpackAll().then(() => {
  findZones();
  chooseZone(zones[0]);
  startMap();
  drawPrintedSeries();
  byId("finder")?.addEventListener("input", findZones);
  byId("search")?.addEventListener("keydown", (event) => event.key === "Enter" && byId("matches").querySelector("button")?.click());
  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-zone]");
    if (button) goToZone(zones[button.dataset.zone]);
  });
});
