// One view's tables, map and player, kept in step.

import { connectAct } from "#act";
import { linkTo, visit } from "#address";
import { episodeColumns, stretchColumns } from "#columns";
import { element, parts, range } from "#dom";
import { EpisodeMap } from "#map";
import { Player } from "#player";
import { connectRollouts } from "#rollouts";
import { Table } from "#table";

export class Explorer {
  constructor(model, root) {
    Object.assign(this, { model, root, parts: parts(root) });
    const { view, stretches } = model;
    const stretchLink = (i) => model.link(stretches.episode[i], stretches.start[i]);
    this.episodes = new Table(this.parts.episodes, episodeColumns(model), (row) => model.link(row), view.sort);
    this.stretches = new Table(this.parts.stretches, stretchColumns(model), stretchLink, view.sort);
    this.map = new EpisodeMap(model, this.parts);
    this.player = new Player(model, this.parts, (stretch) => {
      this.stretches.mark(stretch);
      this.map.mark(stretch);
    });
    this.#connectTabs();
    this.#connectFilter();
    this.#connectLayers();
    connectAct(model, this.parts);
    this.parts.close.onclick = () => visit(linkTo({ view: model.index }));
    connectRollouts([...root.querySelectorAll("[data-rollout]")], view.rollouts, this.parts);
    model.addEventListener("change", () => this.#draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#draw());
  }

  /** Without an episode that exists, the view's own first choice is shown, and the page stays where it is. */
  select({ episode, frame }) {
    const { model } = this;
    const chosen = episode !== null && episode < model.episodeCount;
    const shown = chosen ? episode : model.view.first_episode;
    // On a narrow screen, an open player covers the page.
    this.parts.player.classList.toggle("open", chosen);
    this.player.open(shown, (chosen ? frame : null) ?? model.episodes.focus[shown]);
    this.episodes.mark(shown);
    if (chosen) this.parts.player.scrollIntoView({ block: "nearest" });
  }

  #draw() {
    for (const part of [this.episodes, this.stretches, this.map, this.player]) part.draw();
  }

  #connectTabs() {
    const tabs = [...this.root.querySelectorAll("[data-tab]")];
    for (const tab of tabs) {
      tab.onclick = () => {
        for (const each of tabs) {
          each.ariaPressed = each === tab;
          this.parts[each.dataset.tab].hidden = each !== tab;
        }
        this.parts.filter.disabled = tab.dataset.tab === "overview";
      };
    }
  }

  #connectFilter() {
    const { model } = this;
    const { films, groups } = model.recording;
    const filmed = Object.keys(films).length;
    const filters = [
      ["All episodes", () => true],
      filmed > 0 && filmed < model.episodeCount && ["With pictures", (episode) => episode in films],
      model.episodes.reason && ["Flagged", (episode) => model.episodes.reason[episode] > 0],
      ...(groups ?? []).map((name, group) => [name, (episode) => model.episodes.group[episode] === group]),
    ].filter(Boolean);
    const { filter } = this.parts;
    filter.append(...filters.map(([label]) => element("option", {}, label)));
    filter.hidden = filters.length < 2;
    filter.onchange = () => {
      const passes = filters[filter.selectedIndex][1];
      const { episode, reason } = model.stretches;
      this.episodes.show(range(0, model.episodeCount).filter(passes));
      this.stretches.show(model.all.filter((i) => passes(episode[i]) && (!reason || reason[i])));
    };
    filter.onchange();
  }

  #connectLayers() {
    const { layer, legendLow, legendHigh, legend } = this.parts;
    const { layers } = this.model.view;
    layer.append(...layers.map(({ label }) => element("option", {}, label)));
    const label = ({ low, high, faint, diverges }) => {
      legendLow.textContent = low;
      legendHigh.textContent = high;
      legend.classList.toggle("faint", faint);
      legend.classList.toggle("diverges", diverges);
    };
    layer.onchange = () => {
      label(layers[layer.selectedIndex]);
      this.model.showLayer(layers[layer.selectedIndex]);
    };
    label(layers[0]);
  }
}
