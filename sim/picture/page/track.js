// Values over time. Looking one up, or drawing a stretch, costs no more on a long run than on a short one.

/**
 * How many of the sorted `items` are at most `limit`.
 * @param {ArrayLike<number>} items
 * @param {number} limit
 */
export function countUpTo(items, limit) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (items[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * A place in the run. Many events can share a time, so the index of the last one that has happened decides.
 * @typedef {{time: number, index: number}} Moment
 */

/**
 * A stretch of the run, and the pixels that show it.
 * @typedef {{from: number, to: number, left: number, width: number}} Scale
 */

/**
 * @param {Scale} scale
 * @param {number} time
 */
export const xOf = (scale, time) => scale.left + ((time - scale.from) / (scale.to - scale.from)) * scale.width;

/**
 * @param {Scale} scale
 * @param {number} x
 */
export const timeOf = (scale, x) => scale.from + ((x - scale.left) / scale.width) * (scale.to - scale.from);

/**
 * Each value holds until the next. `null` is a gap.
 * @template Value
 */
export class Track {
  /** @type {number[]} */ times = [];
  /** @type {number[]} */ indexes = [];
  /** @type {(Value | null)[]} */ values = [];

  /**
   * @param {Moment} moment
   * @param {Value | null} value
   */
  set({ time, index }, value) {
    this.times.push(time);
    this.indexes.push(index);
    this.values.push(value);
  }

  get last() {
    return this.values.at(-1) ?? null;
  }

  /** @param {Moment} moment */
  at({ index }) {
    return this.values[countUpTo(this.indexes, index) - 1] ?? null;
  }

  /**
   * The visible values with their pixels. Of those that start in one pixel, only the first and last come.
   * @param {Scale} scale
   * @param {number} end When the last value ends.
   * @returns {Generator<[value: Value, start: number, stop: number]>}
   */
  *spans(scale, end) {
    let place = Math.max(0, countUpTo(this.times, scale.from) - 2);
    while (place < this.times.length && this.times[place] <= scale.to) {
      const [value, start] = [this.values[place], xOf(scale, this.times[place])];
      const stop = xOf(scale, this.times[place + 1] ?? end);
      if (value !== null && stop >= scale.left) yield [value, start, stop];
      place = Math.max(place + 1, countUpTo(this.times, timeOf(scale, Math.floor(start) + 1)) - 1);
    }
  }
}

/**
 * A track that follows from another.
 * @template From, To
 * @param {Track<From>} track
 * @param {(value: From) => To | null} convert
 * @returns {Track<To>}
 */
export function derive(track, convert) {
  const derived = new Track();
  track.values.forEach((value, place) => {
    const next = value === null ? null : convert(value);
    if (next !== derived.last) derived.set({ time: track.times[place], index: track.indexes[place] }, next);
  });
  return derived;
}
