// The run: its events, and the tracks of state that follow from them.

/** @import { Assignment, Change, Data, Kind, Life, Offsets, Role, Seat, Standing } from "./data.js" */
/** @import { Moment } from "./track.js" */
import { Track, countUpTo } from "./track.js";

/** @typedef {{id: number, text: string, lasts: boolean}} Fault */

/** The kinds that tell the story, which are listed at first. The others come by the thousand. */
export const NOTABLE = new Set(
  /** @type {Kind[]} */ (["violation", "stage", "fault", "process", "quorum", "fencing", "leadership", "truncation"]),
);
const LEAD_UP_CHANGES = 8;
const LEAD_UP_FAULTS = 4;

/** One node's own view of one partition. */
export class Replica {
  /** @type {Track<Role>} */ role = new Track();
  /** @type {Track<Offsets>} */ offsets = new Track();
  /** @type {Track<string>} */ cuts = new Track();
  /** @type {Track<string>} */ acks = new Track();
  /** @type {Track<string>} */ refusals = new Track();
}

export class Member {
  /** @type {Track<Life>} */ life = new Track();
  /** @type {Track<Seat & {isActive: boolean}>} */ seat = new Track();
  /** @type {Track<Standing>} */ standing = new Track();
  /** @type {Track<number>} */ applied = new Track();
  /** Faults that overlap go on separate tracks. @type {Track<Fault>[]} */ faults = [];
  /** @type {Map<Partition, Replica>} */ replicas = new Map();

  /** @param {Data["nodes"][number]} node */
  constructor({ id, broker, controller }) {
    this.id = id;
    this.isBroker = broker;
    this.isController = controller;
  }

  /** @param {Partition} partition */
  replica(partition) {
    const replica = this.replicas.get(partition) ?? new Replica();
    this.replicas.set(partition, replica);
    return replica;
  }

  /**
   * @param {Moment} now
   * @param {Life | "resumed"} state
   */
  live(now, state) {
    // A process that is told to stop while it is paused hears of it only when it is resumed.
    const beforePause = this.life.values.findLast((it) => it !== "paused") ?? "down";
    const wasPaused = this.life.last === "paused";
    this.life.set(now, state === "resumed" ? beforePause : state);
    if (state === "stopping" && wasPaused) this.life.set(now, "paused");
    if (state !== "down") return;
    this.seat.set(now, null);
    this.applied.set(now, null);
    for (const replica of this.replicas.values()) {
      replica.role.set(now, null);
      replica.offsets.set(now, null);
    }
  }

  /**
   * @param {Moment} now
   * @param {Fault} fault
   */
  strike(now, fault) {
    if (this.faults.every((track) => track.last?.lasts)) this.faults.push(new Track());
    this.faults.find((track) => !track.last?.lasts)?.set(now, fault);
  }
}

export class Partition {
  /** @type {Track<Assignment>} */ assignment = new Track();
  /** @type {Track<string>} */ losses = new Track();
  acks = 0;

  /** @param {Data["partitions"][number]} partition */
  constructor({ name, metadata }) {
    this.name = name;
    this.isMetadata = metadata;
  }

  get isDeleted() {
    return this.assignment.values.length > 0 && this.assignment.last === null;
  }
}

export class Run {
  /** The active controller of the newest epoch. @type {Track<string>} */ controller = new Track();
  /** @type {Track<number[]>} */ voters = new Track();
  /** @type {Track<string>} */ stages = new Track();
  /** The times of all acknowledgements. @type {number[]} */ acks = [];
  /** @type {(Moment & {invariant: string, detail: string}) | null} */ violation = null;

  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.nodes = data.nodes.map((node) => new Member(node));
    this.partitions = data.partitions.map((partition) => new Partition(partition));
    this.times = Float64Array.from(data.events, ([micros]) => micros / 1e6);
    this.end = Math.max(this.times.at(-1) ?? 0, 0.001);
    data.events.forEach((row, index) => {
      if (row[5] >= 0) this.#apply(this.event(index), data.changes[row[5]]);
    });
  }

  /** @param {number} index */
  event(index) {
    const [, node, partition, kind, text] = this.data.events[index];
    return {
      index,
      time: this.times[index],
      node: node < 0 ? null : this.nodes[node],
      partition: partition < 0 ? null : this.partitions[partition],
      kind: this.data.kinds[kind],
      text: this.data.texts[text],
    };
  }

  /**
   * @param {number} time
   * @returns {Moment}
   */
  moment(time) {
    return { time, index: countUpTo(this.times, time) - 1 };
  }

  /**
   * What the violation came upon, the last changes before it that concern its partition or whole nodes, and the
   * last faults, however long ago those struck.
   */
  leadUp() {
    if (!this.violation) return [];
    const { index: last, node, partition } = this.event(this.violation.index);
    const events = [];
    let [changes, faults] = [0, 0];
    for (let index = last - 1; index >= 0 && (changes < LEAD_UP_CHANGES || faults < LEAD_UP_FAULTS); index--) {
      const [event, change] = [this.event(index), this.data.changes[this.data.events[index][5]]];
      if (!change || (partition && event.partition && event.partition !== partition)) continue;
      const isTrigger = events.length === 0 && (event.partition !== null || event.node === node);
      const isAside =
        ["faultOver", "voters", "stage"].includes(change.of) ||
        (change.of === "quorum" && partition?.isMetadata === false) ||
        (change.of === "replica" && change.role?.leads === false && event.node !== node);
      if (change.of === "fault") {
        if (faults++ < LEAD_UP_FAULTS) events.push(event);
      } else if (isTrigger || (NOTABLE.has(event.kind) && !isAside)) {
        if (changes++ < LEAD_UP_CHANGES) events.push(event);
      }
    }
    return events.reverse();
  }

  /**
   * @param {ReturnType<Run["event"]>} event
   * @param {Change} change
   */
  #apply(event, change) {
    const { node, partition, text } = event;
    if (change.of === "violation") this.violation = { ...change, time: event.time, index: event.index };
    else if (change.of === "stage") this.stages.set(event, text);
    else if (change.of === "voters") this.voters.set(event, change.voters);
    else if (change.of === "assignment") partition?.assignment.set(event, change);
    else if (change.of === "deletion") partition?.assignment.set(event, null);
    else if (change.of === "loss") partition?.losses.set(event, text);
    else if (node && partition) this.#applyToReplica(event, change, node.replica(partition));
    else if (node) this.#applyToNode(event, change, node);
    // No event tells when a replica of a deleted topic goes, so what it does afterwards shows only as it happens.
    if (partition?.isDeleted) {
      for (const replica of this.nodes.map((it) => it.replicas.get(partition))) {
        replica?.role.set(event, null);
        replica?.offsets.set(event, null);
      }
    }
  }

  /**
   * @param {ReturnType<Run["event"]>} event
   * @param {Change} change
   * @param {Replica} replica
   */
  #applyToReplica(event, change, replica) {
    if (change.of === "replica") {
      replica.offsets.set(event, change);
      if (change.role) replica.role.set(event, change.role);
      if (change.isCut) replica.cuts.set(event, event.text);
    } else if (change.of === "answer") {
      (change.isAck ? replica.acks : replica.refusals).set(event, event.text);
      if (change.isAck && event.partition) {
        this.acks.push(event.time);
        event.partition.acks++;
      }
    }
  }

  /**
   * @param {ReturnType<Run["event"]>} event
   * @param {Change} change
   * @param {Member} node
   */
  #applyToNode(event, change, node) {
    const seat = node.seat.last;
    if (change.of === "process") node.live(event, change.state);
    else if (change.of === "fault") node.strike(event, { ...change, text: event.text });
    else if (change.of === "faultOver") node.faults.find((it) => it.last?.id === change.id)?.set(event, null);
    else if (change.of === "quorum") node.seat.set(event, { ...change, isActive: false });
    else if (change.of === "control" && seat) node.seat.set(event, { ...seat, isActive: change.active });
    else if (change.of === "standing") node.standing.set(event, change.state);
    else if (change.of === "applied") node.applied.set(event, change.offset);
    if (node.seat.last === seat) return;
    const epoch = (/** @type {Member} */ it) => it.seat.last?.epoch ?? 0;
    const active = this.nodes.filter((it) => it.seat.last?.isActive).sort((a, b) => epoch(b) - epoch(a))[0];
    const controller = active ? `node ${active.id}, epoch ${epoch(active)}` : "";
    if (controller !== this.controller.last) this.controller.set(event, controller);
  }
}
