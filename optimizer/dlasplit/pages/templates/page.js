// Zooming, picking and searching in each drawing of a graph.
"use strict";

for (const viewer of document.querySelectorAll(".viewer:has(.graph)")) {
  const [pane, graph, picked] = [".pane", ".graph", ".picked"].map((s) => viewer.querySelector(s));
  const boxes = [...graph.querySelectorAll(".box")];
  const about = (box) => box.querySelector("title").textContent;
  const natural = graph.viewBox.baseVal;

  function centre(box) {
    const [inner, outer] = [box, pane].map((element) => element.getBoundingClientRect());
    pane.scrollLeft += inner.left - outer.left + (inner.width - outer.width) / 2;
    pane.scrollTop += inner.top - outer.top + (inner.height - outer.height) / 2;
  }

  function show(box) {
    centre(box);
    picked.textContent = about(box);
  }

  let scale = 1;
  function zoom(factor) {
    const middle = [pane.scrollLeft + pane.clientWidth / 2, pane.scrollTop + pane.clientHeight / 2];
    scale *= factor;
    graph.setAttribute("width", natural.width * scale);
    graph.setAttribute("height", natural.height * scale);
    pane.scrollLeft = middle[0] * factor - pane.clientWidth / 2;
    pane.scrollTop = middle[1] * factor - pane.clientHeight / 2;
  }

  zoom(Math.min(1, Math.max(0.8, (pane.clientWidth - 16) / natural.width)));
  centre(boxes[0]);
  for (const button of viewer.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => zoom(Number(button.dataset.zoom)));
  }
  for (const box of boxes) {
    for (const event of ["click", "focus"]) {
      box.addEventListener(event, () => (picked.textContent = about(box)));
    }
  }

  // Only the detailed drawing has a search field, and a strip with a mark for each box.
  const strip = viewer.querySelector(".strip");
  if (!strip) continue;
  const marks = boxes.map((box) => {
    const mark = strip.appendChild(document.createElement("i"));
    mark.className = box.getAttribute("class");
    mark.addEventListener("click", () => show(box));
    return mark;
  });

  const [search, tally] = ["input", "output"].map((s) => viewer.querySelector(s));
  let found = [];
  let current = 0;
  function visit() {
    tally.value = found.length ? `${current + 1} of ${found.length}` : search.value && "none";
    if (found.length) show(found[current]);
  }
  search.addEventListener("input", () => {
    const words = search.value.toLowerCase();
    found = boxes.filter((box, index) => {
      const matches = words !== "" && about(box).toLowerCase().includes(words);
      marks[index].classList.toggle("found", matches);
      return box.classList.toggle("found", matches);
    });
    current = 0;
    visit();
  });
  search.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && found.length) {
      current = (current + (event.shiftKey ? found.length - 1 : 1)) % found.length;
      visit();
    }
  });
}
