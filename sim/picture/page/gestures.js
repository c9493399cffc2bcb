// The mouse on the chart, the buttons above it, and the keyboard.

/** @import { Chart } from "./chart.js" */
/** @import { View } from "./view.js" */
import { LABELS_WIDTH, OVERVIEW_HEIGHT } from "./chart.js";
import { byId, make } from "./dom.js";
import { timeOf } from "./track.js";
import { clamp } from "./view.js";

const ZOOM_STEP = 1.6;
/** Of the span. */
const PAN_STEP = 0.15;
/** A press that moves less is a click. */
const DRAG_PIXELS = 4;
const WHEEL_LINE_PIXELS = 30;
const PAGE_EVENTS = 10;

/**
 * @param {Chart} chart
 * @param {View} view
 */
export function listenToPointer(chart, view) {
  const { canvas, scroller } = chart;
  const tip = byId("tip", HTMLDivElement);
  const seconds = (/** @type {number} */ pixels) => timeOf(chart.scale, LABELS_WIDTH + pixels) - view.from;
  const momentAt = (/** @type {number} */ x) => view.run.moment(clamp(timeOf(chart.scale, x), 0, view.run.end));
  /** @type {{x: number, y: number, isDrag: boolean, isOverview: boolean} | null} */
  let press = null;

  // Over the labels, the wheel scrolls the lanes.
  canvas.addEventListener("wheel", (event) => {
    if (event.offsetX < LABELS_WIDTH) return;
    event.preventDefault();
    tip.hidden = true;
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE_PIXELS;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) view.pan(seconds(across || down));
    else view.zoom(ZOOM_STEP ** (-down / 120), timeOf(chart.scale, event.offsetX));
  }, { passive: false });

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    const isOverview = event.offsetY < OVERVIEW_HEIGHT && event.offsetX >= LABELS_WIDTH;
    press = { x: event.clientX, y: event.clientY, isDrag: isOverview, isOverview };
    canvas.setPointerCapture(event.pointerId);
    if (isOverview) view.centre(timeOf(chart.overviewScale, event.offsetX));
  });

  canvas.addEventListener("pointermove", (event) => {
    tip.hidden = true;
    if (!press) return hover(event);
    const [across, down] = [event.clientX - press.x, event.clientY - press.y];
    if (!press.isDrag && Math.hypot(across, down) < DRAG_PIXELS) return;
    press = { ...press, x: event.clientX, y: event.clientY, isDrag: true };
    if (press.isOverview) return view.centre(timeOf(chart.overviewScale, event.offsetX));
    view.pan(-seconds(across));
    scroller.scrollTop -= down;
  });

  canvas.addEventListener("pointerup", ({ offsetX, offsetY }) => {
    const isClick = press && !press.isDrag;
    press = null;
    if (!isClick) return;
    if (offsetX >= LABELS_WIDTH) return view.select(momentAt(offsetX));
    const partition = chart.rowAt(offsetY)?.row.partition;
    if (!partition) return;
    view.partition = view.partition === partition ? null : partition;
    view.refilter();
  });
  canvas.addEventListener("pointercancel", () => (press = null));
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));

  /** @param {PointerEvent} event */
  function hover({ offsetX, offsetY, clientX, clientY }) {
    const [found, isLabel, moment] = [chart.rowAt(offsetY), offsetX < LABELS_WIDTH, momentAt(offsetX)];
    canvas.style.cursor = !isLabel ? "crosshair" : found?.row.partition ? "pointer" : "default";
    const words = isLabel ? found?.row.partition?.name : found?.row.describe(moment, chart.scale);
    if (!found || !words) return;
    const place = [`${moment.time.toFixed(3)} s`, found.lane.title, found.row.label].filter(Boolean).join(" · ");
    tip.replaceChildren(make("small", "", isLabel ? "click for this partition, or for all" : place), words);
    tip.hidden = false;
    tip.style.left = `${Math.min(clientX + 14, innerWidth - tip.offsetWidth - 8)}px`;
    tip.style.top = `${clientY + 16}px`;
  }
}

/**
 * @param {Chart} chart
 * @param {View} view
 */
export function listenToKeys(chart, view) {
  const zoomIn = () => view.zoom(ZOOM_STEP);
  const zoomOut = () => view.zoom(1 / ZOOM_STEP);
  const pan = (/** @type {number} */ way) => () => view.pan(way * PAN_STEP * (view.to - view.from));
  const step = (/** @type {number} */ count) => () => view.step(count);
  const buttons = {
    "zoom-in": zoomIn,
    "zoom-out": zoomOut,
    fit: () => view.showAll(),
    jump: () => view.showViolation(),
  };
  for (const [id, action] of Object.entries(buttons)) byId(id, HTMLButtonElement).addEventListener("click", action);

  const search = byId("search", HTMLInputElement);
  /** @type {Record<string, (() => void) | undefined>} */
  const anywhere = {
    "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: buttons.fit, v: buttons.jump,
    ArrowLeft: pan(-1), ArrowRight: pan(1), j: step(1), k: step(-1), "/": () => search.focus(),
  };
  /** @type {typeof anywhere} */
  const inList = {
    ArrowDown: step(1), ArrowUp: step(-1), PageDown: step(PAGE_EVENTS), PageUp: step(-PAGE_EVENTS),
    Home: step(-Infinity), End: step(Infinity),
  };
  const list = byId("events", HTMLDivElement);
  addEventListener("keydown", (event) => {
    if (event.target === search && event.key === "Enter") return view.step(event.shiftKey ? -1 : 1);
    if (event.target === search && event.key === "Escape") return chart.scroller.focus();
    const isTyping = event.target === search || event.target instanceof HTMLSelectElement;
    const action = anywhere[event.key] ?? (event.target === list ? inList[event.key] : undefined);
    if (isTyping || !action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}
