// The colours of one key's arms. An arm keeps its colour, and its place in the chart, for as long as the page is open.

import { html, name } from "./dom.js";

const COLOURS = 16;
/** This many of the most used arms get a colour, which leaves some for those that come up later. */
const MOST_USED = 8;
const NOTABLE_SHARE = 0.1;

export class Palette {
  /** @type {string[]} the arms that have a colour, in the order of the colours */
  arms = [];

  /** @param {{ name: string, uses: number, share: number }[]} arms */
  include(arms) {
    const byUse = arms.toSorted((one, other) => other.uses - one.uses);
    const notable = byUse.filter(({ share }, place) => place < MOST_USED || isNotable(share));
    const newcomers = notable.map((arm) => arm.name).filter((arm) => !this.arms.includes(arm));
    this.arms.push(...newcomers.slice(0, COLOURS - this.arms.length).sort());
  }

  /** @type {(arm: string | null) => string} the class that gives an arm its colour */
  colour(arm) {
    const place = arm === null ? -1 : this.arms.indexOf(arm);
    return `colour-${place < 0 ? "other" : place}`;
  }

  /** @type {(arm: string | null) => Element} `null` stands for all the other arms */
  label(arm) {
    const swatch = html("i", { class: `swatch ${this.colour(arm)}` });
    return html("span", { class: "labelled" }, swatch, arm === null ? "Other arms" : name(arm));
  }
}

/** @type {(share: number) => boolean} whether an arm with this share of the traffic must be in view */
export const isNotable = (share) => share >= NOTABLE_SHARE;
