// The chart's lanes, and how each of their rows is drawn and put into words.

/** @import { Assignment, Life, Offsets, Role, Seat, Standing } from "./data.js" */
/** @import { Look, Mark } from "./paint.js" */
/** @import { Fault, Member, Partition, Replica, Run } from "./run.js" */
/** @import { Moment, Scale } from "./track.js" */
/** @import { View } from "./view.js" */
import { INK, LOOKS, bar, curve, mark, write } from "./paint.js";
import { Track, countUpTo, derive, timeOf } from "./track.js";

/**
 * `offsets` gives the lowest and highest that any replica of the chosen partition has in sight.
 * @typedef {{pen: CanvasRenderingContext2D, scale: Scale, end: number, offsets: () => [number, number]}} Sheet
 *
 * @typedef {object} Row
 * @property {string} label
 * @property {number} height
 * @property {(sheet: Sheet, top: number) => void} draw
 * @property {(sheet: Sheet, top: number) => void} [drawScale] Among the labels.
 * @property {(moment: Moment, scale: Scale) => string} describe
 * @property {Partition} [partition] What a click on the label chooses.
 *
 * @typedef {{title: string, node: Member | null, rows: Row[]}} Lane
 * @typedef {[Look, string]} Appearance
 */

const BAND_HEIGHT = 18;
const OFFSETS_HEIGHT = 60;
/** Where in that row the highest and the lowest offset in sight lie. */
const [CEILING, FLOOR] = [17, OFFSETS_HEIGHT - 12];
/** How far from a mark the pointer can be. */
const REACH_PIXELS = 6;
const LETTER_PIXELS = 7;

/** @param {number[]} ids */
export const idSet = (ids) => `{${ids.join(",")}}`;

/** @type {(life: Life) => Appearance} */
const ofLife = (life) => [
  { up: LOOKS.well, stopping: LOOKS.changing, paused: LOOKS.paused, down: LOOKS.absent }[life],
  life,
];

/** @type {(standing: Standing) => Appearance} */
const ofStanding = (standing) => [
  { unfenced: LOOKS.well, "shutting down": LOOKS.changing, fenced: LOOKS.absent, unregistered: LOOKS.apart }[standing],
  standing,
];

/** @type {(seat: Seat & {isActive: boolean}) => Appearance} */
export function ofSeat({ role, epoch, leader, isActive }) {
  if (isActive) return [LOOKS.leads, `active controller, epoch ${epoch}`];
  if (role === "follower") return [LOOKS.well, `follows ${leader}, epoch ${epoch}`];
  return [role === "unattached" ? LOOKS.apart : LOOKS.changing, `${role}, epoch ${epoch}`];
}

/** @type {(assignment: Assignment) => Appearance} */
export function ofAssignment({ leader, epoch, isr, elr, minIsr }) {
  const sets = `ISR ${idSet(isr)}${elr.length > 0 ? `, ELR ${idSet(elr)}` : ""}`;
  if (leader === null) return [LOOKS.absent, `no leader, ${sets}, epoch ${epoch}`];
  const words = `leader ${leader}, ${sets}, epoch ${epoch}`;
  return isr.length < minIsr ? [LOOKS.changing, `${words}, below min ISR ${minIsr}`] : [LOOKS.inSync, words];
}

/** @type {(assignment: Assignment, id: number) => string | null} */
export function membership({ leader, epoch, replicas, isr, elr }, id) {
  if (leader === id) return `leader, epoch ${epoch}`;
  if (isr.includes(id)) return "in ISR";
  if (elr.includes(id)) return "in ELR";
  return replicas.includes(id) ? "out of sync" : null;
}

/** @type {Record<string, Look | undefined>} */
const MEMBERSHIPS = { "in ISR": LOOKS.inSync, "in ELR": LOOKS.eligible, "out of sync": LOOKS.apart };

/** @type {(role: Role) => string} */
export const roleWords = ({ leads, epoch }) => `${leads ? "leads" : "follows"} in epoch ${epoch}`;

/**
 * @template Value
 * @param {Track<Value>} track
 * @param {Sheet} sheet
 * @returns {Generator<[value: Value, x: number, width: number]>} Cut to the plot, so that labels stay in sight.
 */
export function* boxes(track, { scale, end }) {
  for (const [value, start, stop] of track.spans(scale, end)) {
    const x = Math.max(start, scale.left - 1);
    yield [value, x, Math.min(stop, scale.left + scale.width + 2) - x];
  }
}

/** @type {(sheet: Sheet, track: Track<string>, kind: Mark, y: number) => void} */
function drawMarks({ pen, scale, end }, track, kind, y) {
  // Marks that run together into a bar would differ only by colour.
  const pitch = kind === "refusal" ? 8 : 3;
  let free = scale.left;
  for (const [, x] of track.spans(scale, end)) {
    if (x < free) continue;
    mark(pen, kind, x, y);
    free = x + pitch;
  }
}

/** @type {(track: Track<string>, moment: Moment, scale: Scale) => string | null} */
function markNear(track, { time }, scale) {
  const reach = timeOf(scale, scale.left + REACH_PIXELS) - scale.from;
  const place = countUpTo(track.times, time + reach) - 1;
  return track.times[place] >= time - reach ? track.values[place] : null;
}

/**
 * @template Value
 * @param {string} label
 * @param {Track<Value>} track
 * @param {(value: Value) => Appearance} appear
 * @param {[Track<string>, Mark][]} marks
 * @returns {Row}
 */
function band(label, track, appear, marks = []) {
  return {
    label,
    height: BAND_HEIGHT,
    draw(sheet, top) {
      for (const [value, x, width] of boxes(track, sheet)) {
        bar(sheet.pen, ...appear(value), { x, y: top + 2, width, height: BAND_HEIGHT - 4 });
      }
      for (const [events, kind] of marks) drawMarks(sheet, events, kind, top + BAND_HEIGHT / 2);
    },
    describe(moment, scale) {
      const value = track.at(moment);
      const near = marks.map(([events]) => markNear(events, moment, scale));
      return [value === null ? null : appear(value)[1], ...near].filter(Boolean).join("\n");
    },
  };
}

/** @type {(track: Track<Fault>, level: number) => Row} */
function faultRow(track, level) {
  const texts = derive(track, (it) => it.text);
  return {
    label: level === 0 ? "faults" : "",
    height: BAND_HEIGHT,
    draw({ pen, scale, end }, top) {
      const spans = [...track.spans(scale, end)];
      for (const [place, [{ text, lasts }, start, stop]] of spans.entries()) {
        const [x, middle] = [Math.max(start, scale.left - 1), top + BAND_HEIGHT / 2];
        const width = Math.min(stop, scale.left + scale.width + 2) - x;
        const beside = lasts ? x + width + 4 : x + 9;
        const room = Math.min(spans[place + 1]?.[1] ?? Infinity, scale.left + scale.width) - beside - 8;
        const isBeside = !lasts || (room > width && width < text.length * LETTER_PIXELS);
        if (lasts) bar(pen, LOOKS.fault, isBeside ? "" : text, { x, y: top + 2, width, height: BAND_HEIGHT - 4 });
        else if (start < scale.left) continue;
        else mark(pen, "instant", x, middle);
        if (isBeside) write(pen, text, { x: beside, y: middle + 0.5, room, colour: LOOKS.fault.colour });
      }
    },
    describe(moment, scale) {
      const fault = track.at(moment);
      return fault?.lasts ? fault.text : (markNear(texts, moment, scale) ?? "");
    },
  };
}

/** @type {(replica: Replica) => Row} */
function offsetsRow(replica) {
  return {
    label: "offsets",
    height: OFFSETS_HEIGHT,
    draw(sheet, top) {
      const { pen } = sheet;
      const [low, high] = sheet.offsets();
      const [ceiling, floor] = [top + CEILING, top + FLOOR];
      for (const [role, x, width] of boxes(replica.role, sheet)) {
        pen.fillStyle = role.leads ? "#1f5fbf1a" : "#0000";
        pen.fillRect(x, top + 1, width, OFFSETS_HEIGHT - 2);
        pen.fillStyle = INK.rule;
        pen.fillRect(Math.round(x), top + 1, 1, OFFSETS_HEIGHT - 2);
        const colour = role.leads ? INK.blue : INK.faint;
        write(pen, roleWords(role), { x: x + 5, y: top + 9, room: width - 9, colour });
      }
      const steps = [...boxes(replica.offsets, sheet)];
      for (const which of /** @type {const} */ (["highWatermark", "end"])) {
        const path = new Path2D();
        let reached = -Infinity;
        for (const [offsets, x, width] of steps) {
          const y = Math.round(floor - ((offsets[which] - low) / Math.max(high - low, 1)) * (floor - ceiling)) + 0.5;
          if (x - reached > 1.5) path.moveTo(x, y);
          path.lineTo(x, y);
          path.lineTo((reached = x + width), y);
        }
        curve(pen, which, path);
      }
      drawMarks(sheet, replica.cuts, "cut", top + 22);
      drawMarks(sheet, replica.acks, "ack", top + OFFSETS_HEIGHT - 5);
      drawMarks(sheet, replica.refusals, "refusal", top + OFFSETS_HEIGHT - 5);
    },
    drawScale({ pen, scale, offsets }, top) {
      const [low, high] = offsets();
      if (low > high) return;
      const place = { x: scale.left - 5, room: scale.left / 2, colour: INK.faint };
      pen.textAlign = "right";
      write(pen, String(low), { ...place, y: top + FLOOR });
      if (high > low) write(pen, String(high), { ...place, y: top + CEILING });
      pen.textAlign = "left";
    },
    describe(moment, scale) {
      const [role, offsets] = [replica.role.at(moment), replica.offsets.at(moment)];
      const near = [replica.cuts, replica.refusals, replica.acks].map((it) => markNear(it, moment, scale));
      const state = offsets && `log end ${offsets.end}, high watermark ${offsets.highWatermark}`;
      return [role && roleWords(role), state, ...near].filter(Boolean).join("\n");
    },
  };
}

/**
 * The replicas of a partition share one scale, so that a lag shows.
 * @type {(view: View, scale: Scale) => [number, number]}
 */
export function offsetsInSight({ run, partition }, scale) {
  let [low, high] = [Infinity, -Infinity];
  for (const node of run.nodes) {
    /** @type {Track<Offsets> | undefined} */
    const track = partition ? node.replicas.get(partition)?.offsets : undefined;
    for (const [{ end, highWatermark }] of track?.spans(scale, run.end) ?? []) {
      [low, high] = [Math.min(low, end, highWatermark), Math.max(high, end, highWatermark)];
    }
  }
  return [low, high];
}

/** @type {(node: Member, partitions: Partition[], chosen: Partition | null) => Lane} */
function nodeLane(node, partitions, chosen) {
  const rows = [band("", node.life, ofLife), ...node.faults.map(faultRow)];
  if (node.isController || chosen?.isMetadata) rows.push(band("quorum", node.seat, ofSeat));
  if (node.isBroker) rows.push(band("broker", node.standing, ofStanding));
  for (const partition of partitions) {
    const track = derive(partition.assignment, (it) => membership(it, node.id));
    const replica = node.replicas.get(partition);
    if (track.values.length > 0) {
      /** @type {[Track<string>, Mark][]} */
      const cuts = replica && !chosen ? [[replica.cuts, "cut"]] : [];
      rows.push({ ...band(partition.name, track, (it) => [MEMBERSHIPS[it] ?? LOOKS.leads, it], cuts), partition });
    }
    if (replica && chosen) rows.push(offsetsRow(replica));
  }
  return { title: `node ${node.id}`, node, rows };
}

/** @type {(run: Run, partitions: Partition[]) => Lane} */
function clusterLane(run, partitions) {
  const rows = [band("controller", run.controller, (it) => (it ? [LOOKS.leads, it] : [LOOKS.absent, "none"]))];
  for (const partition of partitions.filter((it) => !it.isMetadata)) {
    rows.push({ ...band(partition.name, partition.assignment, ofAssignment, [[partition.losses, "loss"]]), partition });
  }
  return { title: "", node: null, rows };
}

/** @type {(view: View) => Row} */
function matchesRow({ run, shown }) {
  /** @type {Track<string>} */
  const matches = new Track();
  for (const index of shown) {
    const event = run.event(index);
    matches.set(event, event.text);
  }
  return band("matches", new Track(), () => [LOOKS.well, ""], [[matches, "match"]]);
}

/** @type {(run: Run) => Partition[]} */
export const byName = (run) => run.partitions.toSorted((a, b) => {
  const isInternal = (/** @type {Partition} */ it) => Number(it.name.startsWith("__"));
  return isInternal(a) - isInternal(b) || a.name.localeCompare(b.name, "en", { numeric: true });
});

/** @type {(view: View) => Lane[]} */
export function lanesOf(view) {
  const { run, partition } = view;
  const partitions = partition ? [partition] : byName(run);
  const cluster = clusterLane(run, partitions);
  if (view.text.trim() !== "") cluster.rows.unshift(matchesRow(view));
  return [cluster, ...run.nodes.filter((it) => view.nodes.has(it)).map((it) => nodeLane(it, partitions, partition))];
}
