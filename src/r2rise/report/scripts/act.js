// The list of what to keep, as `r2rise export` reads it.

import { element, number } from "#dom";

function download(model) {
  const { episode, start, stop } = model.stretches;
  const rows = model.all.map((i) => `${episode[i]},${start[i]},${stop[i]},${model.keep[i]}\n`);
  const href = URL.createObjectURL(new Blob(["episode,start,stop,keep\n", ...rows], { type: "text/csv" }));
  element("a", { href, download: model.view.list_name }).click();
}

export function connectAct(model, parts) {
  const frames = model.episodes.frames.reduce((a, b) => a + b);
  const describe = () => {
    const [kept, changes] = [frames - model.removedFrames(model.all), model.overruled.length];
    parts.kept.textContent = `The list keeps ${number(kept)} of ${number(frames)} frames.`;
    parts.keptBar.style.width = `${(100 * kept) / frames}%`;
    parts.changes.textContent = changes
      ? `${number(changes)} of its rows ${changes > 1 ? "are" : "is"} your own decision, which no retraining has checked.`
      : "";
    parts.reset.disabled = !changes;
    parts.download.disabled = !kept;
  };
  model.addEventListener("change", describe);
  describe();
  parts.download.onclick = () => download(model);
  parts.reset.onclick = () => model.decide(model.all);
  parts.removeWorst?.addEventListener("change", ({ target }) => {
    const worst = model.all.filter((i) => model.stretches.rank[i] < Number(target.value));
    model.decide(model.all, 1);
    model.decide(worst, 0);
    target.value = "";
  });
  parts.removeFlagged?.addEventListener("click", () => {
    model.decide(
      model.all.filter((i) => model.stretches.reason[i]),
      0,
    );
  });
}
