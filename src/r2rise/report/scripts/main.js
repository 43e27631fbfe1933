// Shows the view and the selection that the URL names.

import { selectionInAddress, visit } from "#address";
import { Explorer } from "#explorer";
import { Model } from "#model";

const page = JSON.parse(document.getElementById("data").textContent);
const sections = [...document.querySelectorAll("[data-view]")];
const explorers = [];
let shown = null;

async function route() {
  const selection = selectionInAddress();
  const index = selection.view < sections.length ? (selection.view ?? 0) : 0;
  sections.forEach((section, i) => {
    section.hidden = i !== index;
  });
  document.querySelectorAll(".views a").forEach((link, i) => {
    link.ariaCurrent = i === index;
  });
  explorers[index] ??= Model.load(page, index).then((model) => new Explorer(model, sections[index]));
  shown?.player.pause();
  shown = await explorers[index];
  shown.select(selection);
  sections[index].ariaBusy = false;
}

// A link to the selection that is already in the URL must still bring the player back to it.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(link.hash);
});
for (const button of document.querySelectorAll("[data-jump]")) {
  button.onclick = () => {
    const targets = [...document.querySelectorAll(`[data-section=${button.dataset.jump}]`)];
    targets.find((target) => target.offsetParent)?.scrollIntoView();
  };
}
addEventListener("hashchange", route);
route();
