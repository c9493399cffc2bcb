// What the reader has chosen to see. Every part of the page follows it.

/** @import { Member, Partition, Run } from "./run.js" */
/** @import { Moment } from "./track.js" */
import { NOTABLE } from "./run.js";
import { countUpTo } from "./track.js";

const NARROWEST_SECONDS = 0.01;
const LONGEST_LEAD_UP_SECONDS = 60;
/** Of the span, at either end. */
const MARGIN = 0.025;

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** Dispatches `span`, `cursor` and `filter` when those change, and `violation` on going there. */
export class View extends EventTarget {
  from = 0;
  to = 1;
  /** @type {Moment} */ cursor = { time: 0, index: -1 };
  /** `null` for all. @type {Partition | null} */ partition = null;
  kinds = new Set(NOTABLE);
  text = "";
  /** The indexes of the events that pass the filters. @type {number[]} */ shown = [];

  /** @param {Run} run */
  constructor(run) {
    super();
    this.run = run;
    /** @type {Set<Member>} */
    this.nodes = new Set(run.nodes);
    this.leadUp = run.leadUp();
    this.whole = { from: -run.end * MARGIN, to: run.end * (1 + MARGIN) };
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    const { from: first, to: last } = this.whole;
    const span = clamp(to - from, NARROWEST_SECONDS, last - first);
    this.from = clamp(from, first, last - span);
    this.to = this.from + span;
    this.dispatchEvent(new Event("span"));
  }

  showAll() {
    this.show(this.whole.from, this.whole.to);
  }

  showViolation() {
    const { violation } = this.run;
    if (!violation) return;
    const start = Math.max(this.leadUp[0]?.time ?? 0, violation.time - LONGEST_LEAD_UP_SECONDS);
    const span = Math.max(violation.time - start, 5 * NARROWEST_SECONDS);
    this.show(violation.time - span * (1 + 2 * MARGIN), violation.time + span * MARGIN);
    this.select(violation);
    this.dispatchEvent(new Event("violation"));
  }

  /**
   * @param {number} factor Above 1 to come closer.
   * @param {number} pivot The time that stays where it is. By default the cursor's, if that is in sight.
   */
  zoom(factor, pivot = this.#isInSight(this.cursor.time) ? this.cursor.time : (this.from + this.to) / 2) {
    const limited = Math.min(factor, (this.to - this.from) / NARROWEST_SECONDS);
    this.show(pivot - (pivot - this.from) / limited, pivot + (this.to - pivot) / limited);
  }

  /** @param {number} seconds */
  pan(seconds) {
    this.show(this.from + seconds, this.to + seconds);
  }

  /** @param {number} time */
  centre(time) {
    this.pan(time - (this.from + this.to) / 2);
  }

  /** @param {Moment} moment */
  select({ time, index }) {
    this.cursor = { time, index };
    if (!this.#isInSight(time)) this.centre(time);
    this.dispatchEvent(new Event("cursor"));
  }

  /** @param {number} count So many listed events on, or back if it is negative. */
  step(count) {
    if (this.shown.length === 0) return;
    const passed = countUpTo(this.shown, this.cursor.index - (count < 0 ? 1 : 0));
    const place = clamp(count < 0 ? passed + count : passed + count - 1, 0, this.shown.length - 1);
    this.select(this.run.event(this.shown[place]));
  }

  /** Call after changing a filter. An event of no node, or of no partition, passes that filter. */
  refilter() {
    const { data, nodes, partitions } = this.run;
    const wanted = this.text.trim().toLowerCase();
    const matches = (/** @type {string} */ text) => text.toLowerCase().includes(wanted);
    const byNode = nodes.map((it) => this.nodes.has(it));
    const byPartition = partitions.map((it) => this.partition === null || this.partition === it);
    const byKind = data.kinds.map((it) => this.kinds.has(it));
    const [byText, byName] = [data.texts.map(matches), partitions.map((it) => matches(it.name))];
    this.shown = [];
    data.events.forEach(([, node, partition, kind, text], index) => {
      const isInScope = (node < 0 || byNode[node]) && (partition < 0 || byPartition[partition]);
      if (isInScope && byKind[kind] && (byText[text] || (partition >= 0 && byName[partition]))) this.shown.push(index);
    });
    this.dispatchEvent(new Event("filter"));
  }

  /** @param {number} time */
  #isInSight(time) {
    return this.from <= time && time <= this.to;
  }
}
