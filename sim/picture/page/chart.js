// The chart: one canvas of the window's size, on which only the rows and times in sight are drawn.

/** @import { Lane, Row, Sheet } from "./rows.js" */
/** @import { Member } from "./run.js" */
/** @import { Scale } from "./track.js" */
/** @import { View } from "./view.js" */
import { byId, perFrame } from "./dom.js";
import { INK, LOOKS, penOf, write } from "./paint.js";
import { boxes, lanesOf, offsetsInSight } from "./rows.js";
import { countUpTo, timeOf, xOf } from "./track.js";

export const LABELS_WIDTH = 158;
export const OVERVIEW_HEIGHT = 28;
const AXIS_HEIGHT = 20;
const LEAD_UP_HEIGHT = 26;
const LANE_GAP = 8;
const TICK_PIXELS = 90;
const BADGE_RADIUS = 8;

export class Chart {
  scroller = byId("lanes", HTMLDivElement);
  canvas = byId("chart", HTMLCanvasElement);
  /** From the top of the first. @type {{lane: Lane, top: number, height: number}[]} */ #lanes = [];

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    /** What stays in place while the lanes scroll. */
    this.pinned = OVERVIEW_HEIGHT + AXIS_HEIGHT + (view.run.violation ? LEAD_UP_HEIGHT : 0);
    const redraw = perFrame(() => this.#draw());
    view.addEventListener("filter", () => this.#lay());
    for (const change of ["span", "cursor", "filter"]) view.addEventListener(change, redraw);
    view.addEventListener("violation", () => this.#reveal(view.run.event(view.cursor.index).node));
    this.scroller.addEventListener("scroll", redraw);
    new ResizeObserver(redraw).observe(this.scroller);
  }

  /** @returns {Scale} */
  get scale() {
    const { from, to } = this.view;
    return { from, to, left: LABELS_WIDTH, width: Math.max(1, this.scroller.clientWidth - LABELS_WIDTH) };
  }

  /** @returns {Scale} */
  get overviewScale() {
    return { ...this.scale, ...this.view.whole };
  }

  /**
   * @param {number} y
   * @returns {{lane: Lane, row: Row} | undefined}
   */
  rowAt(y) {
    if (y < this.pinned) return undefined;
    return [...this.#rowsInSight()].find(({ row, top }) => top <= y && y < top + row.height);
  }

  /**
   * Scrolls no further than it takes to have a node's lane in sight.
   * @param {Member | null} node
   */
  #reveal(node) {
    const { top = 0, height = 0 } = this.#lanes.find(({ lane }) => lane.node === node) ?? {};
    const { scrollTop, clientHeight } = this.scroller;
    this.scroller.scrollTop = Math.min(top, Math.max(scrollTop, this.pinned + top + height - clientHeight));
  }

  #lay() {
    let bottom = 0;
    this.#lanes = lanesOf(this.view).map((lane) => {
      const [top, height] = [bottom, lane.rows.reduce((sum, row) => sum + row.height, LANE_GAP)];
      bottom += height;
      return { lane, top, height };
    });
    byId("extent", HTMLDivElement).style.height = `${this.pinned + bottom}px`;
  }

  *#lanesInSight() {
    for (const { lane, top, height } of this.#lanes) {
      const y = this.pinned + top - this.scroller.scrollTop;
      if (y + height > this.pinned && y < this.scroller.clientHeight) yield { lane, top: y, height };
    }
  }

  *#rowsInSight() {
    for (const { lane, top: laneTop } of this.#lanesInSight()) {
      let top = laneTop + LANE_GAP / 2;
      for (const row of lane.rows) {
        if (top + row.height > this.pinned && top < this.scroller.clientHeight) yield { lane, row, top };
        top += row.height;
      }
    }
  }

  #draw() {
    const { view, scale } = this;
    const [width, height] = [this.scroller.clientWidth, this.scroller.clientHeight];
    const pen = penOf(this.canvas, width, height);
    /** @type {[number, number] | undefined} */
    let offsets;
    const sheet = { pen, scale, end: view.run.end, offsets: () => (offsets ??= offsetsInSight(view, scale)) };
    const ticks = ticksOf(scale, view.run.end);

    pen.fillStyle = "#eef0f4";
    for (const { x } of ticks) pen.fillRect(x, 0, 1, height);
    for (const { lane, top, height } of this.#lanesInSight()) this.#drawOutages(sheet, lane, top, height);
    for (const { row, top } of this.#rowsInSight()) row.draw(sheet, top);
    pen.fillStyle = INK.paper;
    pen.fillRect(0, 0, width, this.pinned);
    this.#drawMoments(sheet, height);
    this.#drawLabels(sheet, width, height);
    for (const { x, label } of ticks) {
      pen.fillStyle = INK.faint;
      pen.fillRect(x, OVERVIEW_HEIGHT + 4, 1, AXIS_HEIGHT - 6);
      const room = width - x < TICK_PIXELS / 2 ? 0 : TICK_PIXELS;
      write(pen, label, { x: x + 4, y: OVERVIEW_HEIGHT + 11, room, colour: INK.faint });
    }
    this.#drawOverview(pen);
    this.#drawLeadUp(pen);
    const span = `${view.from.toFixed(3)} s to ${view.to.toFixed(3)} s`;
    this.canvas.setAttribute("aria-label", `Lanes from ${span}. The list and the state panel tell the same in words.`);
  }

  /**
   * Shades a whole lane while its process does nothing.
   * @param {Sheet} sheet
   * @param {Lane} lane
   * @param {number} top
   * @param {number} height
   */
  #drawOutages(sheet, { node }, top, height) {
    for (const [life, x, width] of node ? boxes(node.life, sheet) : []) {
      sheet.pen.fillStyle = life === "down" ? "#7b85941c" : life === "paused" ? "#8257c714" : "#0000";
      sheet.pen.fillRect(x, top, width, height);
    }
  }

  /**
   * @param {Sheet} sheet
   * @param {number} height
   */
  #drawMoments({ pen, scale, end }, height) {
    const { run, cursor } = this.view;
    const top = OVERVIEW_HEIGHT + AXIS_HEIGHT;
    const stages = new Path2D();
    for (const [, x] of run.stages.spans(scale, end)) {
      stages.moveTo(Math.round(x) + 0.5, top);
      stages.lineTo(Math.round(x) + 0.5, height);
    }
    [pen.strokeStyle, pen.lineWidth] = [INK.faint, 1];
    pen.setLineDash([3, 4]);
    pen.stroke(stages);
    pen.setLineDash([]);
    pen.fillStyle = INK.text;
    const x = Math.round(xOf(scale, cursor.time));
    pen.fillRect(x, top, 1, height);
    pen.fill(new Path2D(`M${x - 4.5} ${top - 3}h10l-5 6Z`));
    pen.fillStyle = INK.red;
    if (run.violation) pen.fillRect(Math.round(xOf(scale, run.violation.time)) - 1, top, 3, height);
  }

  /**
   * @param {Sheet} sheet
   * @param {number} width
   * @param {number} height
   */
  #drawLabels(sheet, width, height) {
    const { pen } = sheet;
    pen.fillStyle = INK.lane;
    pen.fillRect(0, 0, LABELS_WIDTH, height);
    pen.save();
    pen.clip(new Path2D(`M0 ${this.pinned}H${width}V${height}H0Z`));
    for (const { lane, top, height } of this.#lanesInSight()) {
      pen.fillStyle = "#c5ccd6";
      pen.fillRect(0, top + height - 1, width, 1);
      write(pen, lane.title, { x: 10, y: top + 13, room: LABELS_WIDTH - 14, isBold: true });
    }
    for (const { lane, row, top } of this.#rowsInSight()) {
      const [x, colour] = [lane.node ? 20 : 10, row.partition ? INK.blue : INK.faint];
      write(pen, row.label, { x, y: top + 9, room: LABELS_WIDTH - x - 4, colour });
      row.drawScale?.(sheet, top);
    }
    pen.restore();
    pen.fillStyle = "#c5ccd6";
    pen.fillRect(0, this.pinned - 1, width, 1);
  }

  /**
   * The whole run: how fast writes were acknowledged, when faults lasted, and the part in sight.
   * @param {CanvasRenderingContext2D} pen
   */
  #drawOverview(pen) {
    const { run, from, to } = this.view;
    const [scale, floor, step] = [this.overviewScale, OVERVIEW_HEIGHT - 2, 3];
    write(pen, "whole run: acks, faults", { x: 10, y: 15, room: LABELS_WIDTH - 14, colour: INK.faint });
    const acksBy = (/** @type {number} */ x) => countUpTo(run.acks, timeOf(scale, scale.left + x));
    const acksNear = (/** @type {number} */ x) => acksBy(x + 2 * step) - acksBy(x - step);
    const counts = Array.from({ length: scale.width / step }, (_, it) => acksNear(it * step));
    const most = Math.max(1, ...counts);
    pen.fillStyle = "#8fc2a2";
    counts.forEach((count, it) => pen.fillRect(scale.left + it * step, floor, step, -Math.ceil((count / most) * 16)));
    pen.fillStyle = LOOKS.fault.colour;
    for (const track of run.nodes.flatMap((node) => node.faults)) {
      for (const [{ lasts }, start, stop] of track.spans(scale, run.end)) {
        pen.fillRect(start, 4, lasts ? Math.max(1, stop - start) : 1, 3);
      }
    }
    pen.fillStyle = INK.red;
    if (run.violation) pen.fillRect(xOf(scale, run.violation.time) - 1, 1, 3, floor);
    const [left, right] = [Math.max(from, 0), Math.min(to, run.end)].map((time) => Math.round(xOf(scale, time)));
    [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = ["#1f5fbf14", INK.blue, 1];
    pen.fillRect(left, 1, right - left, floor);
    pen.strokeRect(left + 0.5, 1.5, Math.max(2, right - left), floor - 1);
  }

  /**
   * A numbered badge for each event of the lead-up. Those that would overlap stand aside, and point to their times.
   * @param {CanvasRenderingContext2D} pen
   */
  #drawLeadUp(pen) {
    const { scale, view } = this;
    if (!view.run.violation) return;
    const y = this.pinned - LEAD_UP_HEIGHT + BADGE_RADIUS + 2;
    write(pen, "lead-up", { x: 10, y, room: LABELS_WIDTH, colour: INK.faint });
    const badges = [...view.leadUp, view.run.violation]
      .map(({ time }, it) => ({ at: xOf(scale, time), label: it < view.leadUp.length ? String(it + 1) : "!", x: 0 }))
      .filter(({ at }) => at >= scale.left && at <= scale.left + scale.width);
    const pitch = 2 * BADGE_RADIUS + 2;
    let limit = scale.left + scale.width - BADGE_RADIUS;
    for (const badge of badges.toReversed()) limit = (badge.x = Math.min(badge.at, limit)) - pitch;
    limit = scale.left + BADGE_RADIUS;
    for (const badge of badges) limit = (badge.x = Math.max(badge.x, limit)) + pitch;
    for (const { at, x, label } of badges) {
      pen.fillStyle = pen.strokeStyle = label === "!" ? INK.red : INK.text;
      pen.stroke(new Path2D(`M${x} ${y + BADGE_RADIUS - 1}L${at} ${this.pinned}v4`));
      pen.beginPath();
      pen.arc(x, y, BADGE_RADIUS, 0, 2 * Math.PI);
      pen.fill();
      pen.textAlign = "center";
      write(pen, label, { x, y: y + 0.5, room: pitch, colour: INK.paper });
      pen.textAlign = "left";
    }
  }
}

/**
 * Round times that are far enough apart for their labels.
 * @param {Scale} scale
 * @param {number} end
 */
function ticksOf(scale, end) {
  const least = timeOf(scale, scale.left + TICK_PIXELS) - scale.from;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((it) => it * power >= least) ?? 10);
  const digits = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  const ticks = [];
  for (let count = Math.max(0, Math.ceil(scale.from / step)); count * step <= Math.min(scale.to, end); count++) {
    ticks.push({ x: Math.round(xOf(scale, count * step)), label: `${(count * step).toFixed(digits)} s` });
  }
  return ticks;
}
