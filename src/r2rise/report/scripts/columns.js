// The columns of the two tables. A column appears where the view has its numbers.

import { clamp, element, number } from "#dom";
import { Painter } from "#strips";

const STRIP = { width: 240, height: 18 };
const Z95 = 1.96;

/** A score with the half width of its 95% interval, where that is known, and no more digits than it allows. */
export function withInterval(score, stderr) {
  if (!(stderr > 0 && Number.isFinite(stderr))) return element("span", {}, number(score, true));
  const decimals = clamp(1 - Math.floor(Math.log10(Z95 * stderr)), 0, 20);
  const interval = element("small", {}, ` ± ${number(Z95 * stderr, false, decimals)}`);
  return element("span", {}, number(score, true, decimals), interval);
}

export function status(model, i) {
  if (model.keep[i] !== model.stretches.keep[i]) return model.keep[i] ? "kept by you" : "removed by you";
  return model.keep[i] ? "kept" : "removed by curation";
}

function numeric(label, values, more = {}) {
  return values && { label, value: (row) => values[row], cell: (row) => number(values[row]), ...more };
}

function influence({ score, stderr }) {
  return numeric("Influence", score, {
    cell: (row) => withInterval(score[row], stderr?.[row]),
    hint: "Higher helps; ± is the 95% interval",
  });
}

function reason(model, indices) {
  const text = (row) => model.view.reasons[indices[row]];
  const cell = (row) => element("span", { title: text(row) }, text(row));
  return indices && { label: "Reason", kind: "text reason", value: text, cell };
}

function timeline(model) {
  const { frames } = model.episodes;
  // A few very long episodes would squash all the others.
  const usual = frames.toSorted()[Math.floor(0.9 * frames.length)];
  const cell = (episode) => {
    const [canvas, painter] = [element("canvas"), new Painter(model)];
    painter.begin(canvas, STRIP.width, STRIP.height);
    painter.strip(episode, (frame) => (STRIP.width * frame) / Math.max(usual, frames[episode]), 0, STRIP.height);
    return canvas;
  };
  return { label: "Timeline", kind: "strip", hint: "Sorts by length", value: (row) => frames[row], cell };
}

export function episodeColumns(model) {
  const { episodes, recording } = model;
  const removed = (row) => (100 * model.removedFrames(model.stretchesOf(row))) / episodes.frames[row];
  const group = (row) => model.groupOf(row);
  const name = (row) => element("span", { class: row in recording.films ? "filmed" : null }, `${row}`);
  return [
    { label: "Episode", value: (row) => row, cell: name },
    timeline(model),
    numeric("Percentile", episodes.rank, {
      cell: (row) => episodes.rank[row].toFixed(0),
      hint: "Its snippets' mean place in the ranking, from 0 (worst) to 100 (best)",
    }),
    influence(episodes),
    numeric("Suspicion", episodes.suspicion),
    numeric("Return", episodes.return, { kind: "wide" }),
    recording.groups && {
      label: recording.group_label,
      kind: "text wide",
      value: group,
      cell: (row) => element("span", { title: group(row) }, group(row)),
    },
    reason(model, episodes.reason),
    { label: "Removed", kind: "wide", value: removed, cell: (row) => `${removed(row).toFixed(0)}%` },
  ].filter(Boolean);
}

export function stretchColumns(model) {
  const { stretches } = model;
  return [
    numeric("Episode", stretches.episode, { cell: (row) => `${stretches.episode[row]}` }),
    numeric("Frames", stretches.start, { cell: (row) => model.frameRange(row) }),
    numeric("Percentile", stretches.rank, { cell: (row) => stretches.rank[row].toFixed(1) }),
    influence(stretches),
    numeric("Agreement", stretches.agreement, { kind: "wide" }),
    numeric("Suspicion", stretches.suspicion),
    reason(model, stretches.reason),
    { label: "Status", kind: "text wide", value: (row) => status(model, row), cell: (row) => status(model, row) },
  ].filter(Boolean);
}
