// Draws the arcs, whose ends depend on how the browser wraps the text.
// The links beside each emotion say the same without it.
"use strict";

const FIRST_LINE_MIDDLE = 17;
const DRAWN_AT_ONCE = 10;
const pairsOfUnit = new WeakMap();

function findPairs(units) {
  const arcs = units.querySelector(".arcs");
  return Array.from(units.querySelectorAll(".because a"), (link) => {
    const emotion = link.closest(".unit");
    const cause = document.getElementById(link.hash.slice(1));
    const path = arcs.appendChild(document.createElementNS(arcs.namespaceURI, "path"));
    path.style.stroke = emotion.style.getPropertyValue("--c");
    const pair = { cause, emotion, path };
    for (const unit of new Set([cause, emotion])) {
      if (!pairsOfUnit.has(unit)) pairsOfUnit.set(unit, []);
      pairsOfUnit.get(unit).push(pair);
    }
    return pair;
  });
}

function outline({ cause, emotion }, gutter) {
  const x = gutter - 3;
  // Arcs leave just above the middle of a line and arrive just below it, so a unit that causes itself gets a loop.
  const from = cause.offsetTop + FIRST_LINE_MIDDLE - 6;
  const to = emotion.offsetTop + FIRST_LINE_MIDDLE + 5;
  const reach = x - 1.3 * x * (0.12 + 0.88 * Math.tanh(Math.abs(to - from) / 280));
  const start = `M${x} ${from}a1.2 1.2 0 1 0 0 .1`;
  return `${start}C${reach} ${from} ${reach} ${to} ${x - 4} ${to}h4m-4 -3.5l4 3.5l-4 3.5`;
}

function draw(section) {
  if (section.querySelector(".arcs path")) return;
  const units = section.querySelector(".units");
  const pairs = findPairs(units);
  const place = () => {
    const gutter = units.querySelector(".unit").offsetLeft;
    // Every position is read before any path changes, so the page is laid out once.
    const outlines = pairs.map((pair) => outline(pair, gutter));
    pairs.forEach((pair, index) => pair.path.setAttribute("d", outlines[index]));
  };
  place();
  new ResizeObserver(place).observe(units);
}

function pick(event, picked) {
  const unit = event.target.closest?.(".unit");
  for (const { cause, emotion, path } of pairsOfUnit.get(unit) ?? []) {
    for (const element of [cause, emotion, path]) element.classList.toggle("linked", picked);
    path.parentNode.classList.toggle("picked", picked);
  }
}

addEventListener("mouseover", (event) => pick(event, true));
addEventListener("mouseout", (event) => pick(event, false));
addEventListener("beforeprint", () => document.querySelectorAll(".document").forEach(draw));
addEventListener("DOMContentLoaded", () => {
  const sections = Array.from(document.querySelectorAll(".document"));
  sections.slice(0, DRAWN_AT_ONCE).forEach(draw);
  const inSight = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)),
    { rootMargin: "1000px" },
  );
  sections.slice(DRAWN_AT_ONCE).forEach((section) => inSight.observe(section));
});
