// The marks that the chart and its legend share. No two looks differ by colour alone.

export const INK = {
  text: "#1c2430",
  faint: "#5d6877",
  rule: "#dfe3e9",
  paper: "#ffffff",
  lane: "#f3f5f8",
  blue: "#1f5fbf",
  red: "#c0271d",
};
const FONT = 'system-ui, "Segoe UI", Roboto, "DejaVu Sans", sans-serif';
const NARROWEST_LABEL = 16;

/**
 * What is as it should be is a quiet `line`. All else is a bar.
 * @typedef {object} Look
 * @property {string} colour
 * @property {string} [fill] The bar's, if lighter than `colour`. The label is then dark.
 * @property {"line" | "outline" | "/" | "\\" | "|" | "."} [shape]
 */

/** @satisfies {Record<string, Look>} */
export const LOOKS = {
  well: { colour: "#4c9a6a", shape: "line" },
  leads: { colour: INK.blue },
  inSync: { colour: "#7fa6e0", fill: "#dbe7fa" },
  eligible: { colour: "#2a8f96", fill: "#dcf3f4", shape: "\\" },
  apart: { colour: "#7b8594", fill: INK.paper, shape: "outline" },
  changing: { colour: "#d39a1b", fill: "#fdf1d2", shape: "|" },
  paused: { colour: "#8257c7", fill: "#eee6fb", shape: "." },
  absent: { colour: "#7b8594", fill: "#e2e5ea", shape: "/" },
  fault: { colour: "#b4470f" },
};

/** @typedef {"instant" | "cut" | "loss" | "ack" | "refusal" | "match" | "stage"} Mark */

/** @type {Map<Look, CanvasPattern | string>} */
const fills = new Map();

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Look} look
 */
function fillOf(pen, look) {
  const known = fills.get(look);
  if (known) return known;
  const tile = new OffscreenCanvas(6, 6).getContext("2d");
  if (!tile) return look.colour;
  tile.fillStyle = look.fill ?? look.colour;
  tile.fillRect(0, 0, 6, 6);
  [tile.fillStyle, tile.globalAlpha] = [look.colour, 0.55];
  for (let step = 0; step < 6; step++) {
    if (look.shape === "/") tile.fillRect(step, 5 - step, 1, 1);
    if (look.shape === "\\") tile.fillRect(step, step, 1, 1);
  }
  if (look.shape === "|") tile.fillRect(2, 0, 1, 6);
  if (look.shape === ".") tile.fillRect(2, 2, 2, 2);
  const fill = pen.createPattern(tile.canvas, "repeat") ?? look.colour;
  fills.set(look, fill);
  return fill;
}

/**
 * Writes as much of `text` as fits, with its middle at `y`.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {{x: number, y: number, room: number, colour?: string, behind?: string, isBold?: boolean}} place
 */
export function write(pen, text, { x, y, room, colour = INK.text, behind, isBold = false }) {
  if (room < NARROWEST_LABEL || text === "") return;
  pen.font = `${isBold ? 600 : 400} 11px ${FONT}`;
  pen.textBaseline = "middle";
  let [shown, width] = [text, pen.measureText(text).width];
  if (width > room) {
    const length = Math.floor((text.length * room) / width) - 2;
    if (length < 3) return;
    shown = `${text.slice(0, length)}…`;
    width = Math.min(room, pen.measureText(shown).width);
  }
  if (behind) {
    pen.fillStyle = behind;
    pen.fillRect(x - 2, y - 6, width + 4, 11);
  }
  pen.fillStyle = colour;
  pen.fillText(shown, x, y, room);
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Look} look
 * @param {string} label
 * @param {{x: number, y: number, width: number, height: number}} box
 */
export function bar(pen, look, label, { x, y, width, height }) {
  const [left, wide, middle] = [Math.round(x), Math.max(1, Math.round(x + width) - Math.round(x) - 1), y + height / 2];
  pen.fillStyle = wide < 4 ? look.colour : fillOf(pen, look);
  if (look.shape === "line") {
    pen.fillRect(left, middle - 1, wide, 2);
    pen.fillRect(left, middle - 3, 1, 6);
    write(pen, label, { x: left + 8, y: middle + 0.5, room: wide - 14, colour: INK.faint, behind: INK.paper });
    return;
  }
  pen.fillRect(left, y, wide, height);
  if (look.fill && wide >= 4) {
    [pen.strokeStyle, pen.lineWidth] = [look.colour, 1];
    pen.setLineDash(look.shape === "outline" ? [3, 2] : []);
    pen.strokeRect(left + 0.5, y + 0.5, wide - 1, height - 1);
    pen.setLineDash([]);
  }
  const colour = look.fill ? INK.text : INK.paper;
  write(pen, label, { x: left + 5, y: middle + 0.5, room: wide - 9, colour, behind: look.fill });
}

/** @type {Record<Mark, [colour: string, outline: Path2D]>} */
const MARKS = {
  instant: [LOOKS.fault.colour, new Path2D("M0-6 6 0 0 6-6 0Z")],
  cut: [INK.red, new Path2D("M-6-5H6L0 6Z")],
  loss: [INK.red, new Path2D("M-7-7H7V7H-7ZM-1-5V1H1V-5ZM-1 3V5H1V3Z")],
  ack: [LOOKS.well.colour, new Path2D("M-.5-2.5h1v5h-1Z")],
  refusal: [INK.red, new Path2D("M-3-2-2-3 0-1 2-3 3-2 1 0 3 2 2 3 0 1-2 3-3 2-1 0Z")],
  stage: [INK.faint, new Path2D("M-.5-7h1v3h-1Zm0 5h1v3h-1Zm0 5h1v3h-1Z")],
  match: [INK.text, new Path2D("M-1-6h2v12h-2Z")],
};

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Mark} kind
 * @param {number} x
 * @param {number} y
 */
export function mark(pen, kind, x, y) {
  const [colour, outline] = MARKS[kind];
  pen.save();
  pen.translate(Math.round(x) + 0.5, y);
  pen.fillStyle = colour;
  pen.fill(outline);
  pen.restore();
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {"end" | "highWatermark"} which
 * @param {Path2D} path
 */
export function curve(pen, which, path) {
  [pen.strokeStyle, pen.lineWidth] = which === "end" ? [INK.text, 1] : ["#5b93e6", 3];
  pen.stroke(path);
}

/**
 * Sizes a canvas in CSS pixels, sharply on any screen, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function penOf(canvas, width, height) {
  [canvas.width, canvas.height] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  [canvas.style.width, canvas.style.height] = [`${width}px`, `${height}px`];
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("this browser cannot draw on a canvas");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}
