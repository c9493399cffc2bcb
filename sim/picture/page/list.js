// The events that pass the filters. Only the lines in sight exist.

/** @import { Run } from "./run.js" */
/** @import { View } from "./view.js" */
import { byId, make, perFrame } from "./dom.js";
import { countUpTo } from "./track.js";
import { clamp } from "./view.js";

/** As in the style sheet. */
const LINE_HEIGHT = 21;
/** Browsers cap an element's height. Beyond this, a pixel of scrolling passes more than a pixel of lines. */
const TALLEST_EXTENT = 8_000_000;

/** @param {ReturnType<Run["event"]>} event */
export function subjectOf({ node, partition }) {
  return [node && `node ${node.id}`, partition?.name].filter(Boolean).join(" · ");
}

export class List {
  #scroller = byId("events", HTMLDivElement);
  #lines = byId("lines", HTMLDivElement);

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    const redraw = perFrame(() => this.#draw());
    const follow = () => {
      this.#scrollToCursor();
      redraw();
    };
    view.addEventListener("filter", () => {
      const [shown, all] = [view.shown.length, view.run.times.length].map((it) => it.toLocaleString("en"));
      byId("count", HTMLOutputElement).textContent = `${shown} of ${all} events`;
      byId("length", HTMLDivElement).style.height = `${Math.min(view.shown.length * LINE_HEIGHT, TALLEST_EXTENT)}px`;
      follow();
    });
    view.addEventListener("cursor", follow);
    this.#scroller.addEventListener("scroll", redraw);
    new ResizeObserver(follow).observe(this.#scroller);
  }

  /** Pixels of lines for each pixel of scrolling. */
  get #gearing() {
    const { scrollHeight, clientHeight } = this.#scroller;
    const hidden = this.view.shown.length * LINE_HEIGHT - clientHeight;
    return scrollHeight > clientHeight ? Math.max(1, hidden / (scrollHeight - clientHeight)) : 1;
  }

  /** The last listed event that has happened at the cursor. */
  get #current() {
    return countUpTo(this.view.shown, this.view.cursor.index) - 1;
  }

  #scrollToCursor() {
    const { scrollTop, clientHeight } = this.#scroller;
    const [top, margin] = [this.#current * LINE_HEIGHT, Math.min(2 * LINE_HEIGHT, clientHeight / 4)];
    const wanted = clamp(scrollTop * this.#gearing, top + LINE_HEIGHT + margin - clientHeight, top - margin);
    this.#scroller.scrollTop = wanted / this.#gearing;
  }

  #draw() {
    const { run, shown } = this.view;
    const { scrollTop, clientHeight } = this.#scroller;
    const above = scrollTop * this.#gearing;
    const first = Math.floor(above / LINE_HEIGHT);
    const lines = shown.slice(first, first + Math.ceil(clientHeight / LINE_HEIGHT) + 1).map((index, place) => {
      const event = run.event(index);
      const line = make(
        "div",
        `line ${event.kind}`,
        make("span", "time", event.time.toFixed(3)),
        make("span", "kind", event.kind),
        make("span", "subject", subjectOf(event)),
        make("span", "text", event.text),
      );
      const isCurrent = first + place === this.#current;
      Object.assign(line, { id: `event-${index}`, title: event.text, role: "option", ariaSelected: `${isCurrent}` });
      if (isCurrent) this.#scroller.setAttribute("aria-activedescendant", line.id);
      // A click that ends a selection of text leaves it to be copied.
      line.addEventListener("click", () => getSelection()?.type !== "Range" && this.view.select(event));
      return line;
    });
    this.#lines.replaceChildren(...(shown.length > 0 ? lines : [make("p", "empty", "No event passes the filters.")]));
    this.#lines.style.transform = `translateY(${scrollTop - (above % LINE_HEIGHT)}px)`;
  }
}
