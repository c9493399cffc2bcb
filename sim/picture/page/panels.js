// The words around the chart: the verdict, the lead-up, the state at the cursor, and the legend.

/** @import { Look, Mark } from "./paint.js" */
/** @import { Member, Partition } from "./run.js" */
/** @import { Moment } from "./track.js" */
/** @import { View } from "./view.js" */
import { byId, make, perFrame } from "./dom.js";
import { subjectOf } from "./list.js";
import { LOOKS, bar, curve, mark, penOf } from "./paint.js";
import { byName, idSet, membership, ofAssignment, ofSeat, roleWords } from "./rows.js";

/** @param {View} view */
export function showVerdict(view) {
  const { data, violation } = view.run;
  const verdict = violation ? `FAILED ${violation.invariant}` : "passed";
  document.title = `${verdict}, ${data.headline}`;
  document.body.classList.toggle("failed", violation !== null);
  const texts = {
    verdict: `${violation ? "✗" : "✓"} ${verdict}`,
    headline: data.headline,
    totals: data.totals,
    replay: data.replay,
    plan: data.plan,
    detail: violation?.detail ?? "",
    invariant: violation ? `${violation.invariant} broken at ${violation.time.toFixed(3)} s` : "",
  };
  for (const [id, text] of Object.entries(texts)) byId(id, HTMLElement).textContent = text;

  const copy = byId("copy", HTMLButtonElement);
  copy.addEventListener("click", async () => {
    getSelection()?.selectAllChildren(byId("replay", HTMLElement));
    try {
      await navigator.clipboard.writeText(data.replay);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Press Ctrl+C";
    }
  });

  const steps = view.leadUp.map((event) => {
    const words = make("span", "", make("b", "", subjectOf(event)), ` ${event.text}`);
    const button = make("button", event.kind, make("span", "time", event.time.toFixed(3)), words);
    button.addEventListener("click", () => view.select(event));
    return make("li", "", button);
  });
  byId("lead-up", HTMLOListElement).replaceChildren(...steps);
}

/**
 * @param {string[]} heads
 * @param {string[][]} rows
 */
function table(heads, rows) {
  const line = (/** @type {"th" | "td"} */ tag, /** @type {string[]} */ cells) =>
    make("tr", "", ...cells.map((cell) => make(tag, "", cell)));
  return make("table", "", line("th", heads), ...rows.map((cells) => line("td", cells)));
}

/** @type {(nodes: Member[], now: Moment) => HTMLElement[]} */
function nodesState(nodes, now) {
  const rows = nodes.map((node) => {
    const [seat, standing] = [node.seat.at(now), node.standing.at(now)];
    const life = [node.life.at(now) ?? "down", standing].filter(Boolean).join(", ");
    return [`${node.id}`, life, seat ? ofSeat(seat)[1] : "", `${node.applied.at(now) ?? ""}`];
  });
  const faults = nodes.flatMap((node) =>
    node.faults.map((track) => track.at(now)).flatMap((it) => (it?.lasts ? [`node ${node.id}: ${it.text}`] : [])),
  );
  return [table(["node", "state", "quorum", "metadata"], rows), ...faults.map((it) => make("p", "fault", it))];
}

/** @type {(partition: Partition, nodes: Member[], now: Moment) => HTMLElement[]} */
function partitionState(partition, nodes, now) {
  const assignment = partition.assignment.at(now);
  const rows = nodes.flatMap((node) => {
    const replica = node.replicas.get(partition);
    const [role, offsets] = [replica?.role.at(now), replica?.offsets.at(now)];
    const member = assignment && membership(assignment, node.id);
    const numbers = offsets ? [`${offsets.end}`, `${offsets.highWatermark}`] : ["", ""];
    if (!member && !offsets) return [];
    return [[`${node.id}`, member?.split(",")[0] ?? "", role ? roleWords(role) : "", ...numbers]];
  });
  if (rows.length === 0 && !assignment) return [];
  const title = make("h3", "", partition.name, make("span", "", assignment ? ofAssignment(assignment)[1] : ""));
  return [title, table(["node", "committed", "its own view", "end", "HW"], rows)];
}

/** @param {View} view */
export function showState(view) {
  const redraw = perFrame(() => {
    const { run, cursor, partition } = view;
    const nodes = run.nodes.filter((it) => view.nodes.has(it));
    byId("moment", HTMLElement).textContent = `State at ${cursor.time.toFixed(3)} s`;
    const [controller, voters] = [run.controller.at(cursor) || "none", idSet(run.voters.at(cursor) ?? [])];
    byId("state", HTMLDivElement).replaceChildren(
      make("p", "", `Controller: ${controller}. Voters: ${voters}.`),
      ...nodesState(nodes, cursor),
      ...(partition ? [partition] : byName(run)).flatMap((it) => partitionState(it, nodes, cursor)),
    );
  });
  for (const change of ["cursor", "filter"]) view.addEventListener(change, redraw);
}

export function showLegend() {
  /** @typedef {(pen: CanvasRenderingContext2D) => void} Sample */
  /** @type {(look: Look) => Sample} */
  const ofLook = (look) => (pen) => bar(pen, look, "", { x: 0, y: 1, width: 19, height: 12 });
  /** @type {(kind: Mark) => Sample} */
  const ofMark = (kind) => (pen) => mark(pen, kind, 10, 7);
  /** @type {(which: "end" | "highWatermark") => Sample} */
  const ofCurve = (which) => (pen) => curve(pen, which, new Path2D("M0 10.5h9.5v-7H18"));
  /** @type {[Sample, string][]} */
  const entries = [
    [ofLook(LOOKS.well), "normal"],
    [ofLook(LOOKS.leads), "leads"],
    [ofLook(LOOKS.inSync), "in ISR"],
    [ofLook(LOOKS.eligible), "in ELR"],
    [ofLook(LOOKS.apart), "out of sync, unattached"],
    [ofLook(LOOKS.changing), "electing, stopping, below min ISR"],
    [ofLook(LOOKS.paused), "paused"],
    [ofLook(LOOKS.absent), "down, fenced, no leader"],
    [ofLook(LOOKS.fault), "lasting fault"],
    [ofMark("instant"), "instant fault"],
    [ofCurve("end"), "log end"],
    [ofCurve("highWatermark"), "high watermark (HW)"],
    [ofMark("ack"), "ack"],
    [ofMark("refusal"), "error reply"],
    [ofMark("cut"), "truncation"],
    [ofMark("loss"), "certified loss"],
    [ofMark("stage"), "next part of the run"],
  ];
  const items = entries.map(([draw, name]) => {
    const sample = make("canvas", "");
    draw(penOf(sample, 18, 14));
    return make("li", "", sample, name);
  });
  byId("legend", HTMLUListElement).replaceChildren(...items);
}
