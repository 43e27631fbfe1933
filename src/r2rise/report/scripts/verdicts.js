// What is known of the stretch under the playhead, and the buttons that overrule it, its episode or its group.

import { status, withInterval } from "#columns";
import { element, number } from "#dom";

const place = (percentile) =>
  percentile < 50 ? `in the worst ${Math.ceil(percentile)}%` : `in the best ${Math.ceil(100 - percentile)}%`;

export class Verdicts {
  constructor(model, { facts, decisions }) {
    Object.assign(this, { model, facts });
    const scopes = [
      [model.view.stretch_label, () => [this.stretch]],
      ["Episode", () => model.stretchesOf(this.episode)],
      model.recording.groups && [model.recording.group_label, () => this.#group()],
    ];
    this.scopes = scopes.filter(Boolean).map(([label, stretches]) => {
      const button = (verb, keep) => element("button", { onclick: () => model.decide(stretches(), keep) }, verb);
      const buttons = [button("Keep", 1), button("Remove", 0)];
      const switches = element("span", { class: "switch" }, ...buttons);
      decisions.append(element("div", { role: "group", "aria-label": label }, element("small", {}, label), switches));
      return { stretches, buttons };
    });
  }

  show(episode, stretch) {
    const sameEpisode = episode === this.episode;
    if (sameEpisode && stretch === this.stretch) return;
    Object.assign(this, { episode, stretch });
    this.draw(sameEpisode ? this.scopes.slice(0, 1) : this.scopes);
  }

  draw(scopes = this.scopes) {
    const { model, stretch: i } = this;
    const { rank, score, stderr, agreement, planted, suspicion, reason } = model.stretches;
    const fact = (...content) => element("span", {}, ...content);
    const facts = [
      element("b", {}, `Frames ${model.frameRange(i)}`),
      element("span", { class: model.keep[i] ? "tag" : "tag removed" }, status(model, i)),
      planted?.[i] > 0 && element("span", { class: "tag" }, "planted"),
      rank && fact(place(rank[i])),
      score && fact("influence ", withInterval(score[i], stderr[i])),
      Number.isFinite(agreement?.[i]) && fact(`agreement ${number(agreement[i])}`),
      suspicion?.[i] > 0 && fact(`suspicion ${number(suspicion[i])}`),
      reason?.[i] > 0 && element("span", { class: "sentence" }, model.view.reasons[reason[i]]),
    ];
    this.facts.replaceChildren(...facts.filter(Boolean));
    for (const { stretches, buttons } of scopes) {
      const kept = stretches().map((j) => model.keep[j]);
      buttons[0].ariaPressed = !kept.includes(0);
      buttons[1].ariaPressed = !kept.includes(1);
    }
  }

  #group() {
    const { episodes, stretches, all } = this.model;
    return all.filter((i) => episodes.group[stretches.episode[i]] === episodes.group[this.episode]);
  }
}
