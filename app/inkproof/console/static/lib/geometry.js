// Regions and quarter turns, in fractions of a page.

const MIN_SIDEWAYS_ASPECT_RATIO = 1.3;
const MIN_FULL_PAGE_AREA = 0.4;
const MIN_OVERLAP_FRACTION = 0.5;

/** @param {number} value */
export const clampValue = (value, min = 0, max = 1) => Math.min(Math.max(value, min), max);
/** @param {Region} region */
const getArea = ([left, top, right, bottom]) => Math.max(right - left, 0) * Math.max(bottom - top, 0);
/** Whether `region` covers so much of its page that the page adds no context. @param {Region} region */
export const isFullPage = (region) => getArea(region) > MIN_FULL_PAGE_AREA;
/** @param {SignatureLocation} signature @returns {SignatureLocation} */
export const getLocation = ({ page, region }) => ({ page, region });
/** @param {SignatureLocation} first @param {SignatureLocation} second */
export const isSameLocation = (first, second) =>
  first.page === second.page && String(first.region) === String(second.region);

/**
 * Whether the intersection covers over half of the smaller region.
 * @param {SignatureLocation} first
 * @param {SignatureLocation} second
 */
export function isOverlapping(first, second) {
  const intersection = /** @type {Region} */ (
    first.region.map((edge, index) => (index < 2 ? Math.max : Math.min)(edge, second.region[index]))
  );
  const minArea = Math.min(getArea(first.region), getArea(second.region));
  return first.page === second.page && getArea(intersection) > MIN_OVERLAP_FRACTION * minArea;
}

/** Return the inline style that positions an element on `region`. @param {Region} region */
export const getRegionStyle = ([left, top, right, bottom]) => ({
  inset: [top, 1 - right, 1 - bottom, left].map((edge) => `${edge * 100}%`).join(" "),
});

/**
 * Map a screen-space vector to a page that is displayed rotated clockwise by `rotation` degrees.
 * @param {Point} vector
 * @param {number} rotation
 * @returns {Point}
 */
export const unrotateVector = ([x, y], rotation) => (rotation > 0 ? unrotateVector([y, -x], rotation - 90) : [x, y]);

/**
 * Return the clockwise rotation, in degrees, that shows a page upright. Without a `rotation` from the service, a
 * signature that is taller than wide lies sideways, and the direction is the one that puts it in the lower half.
 * @param {SignatureLocation} signature
 * @param {{width: number, height: number}} pageSize In pixels.
 */
export function estimateRotation({ region: [left, top, right, bottom], rotation }, { width, height }) {
  if (typeof rotation === "number") return rotation;
  if ((bottom - top) * height < MIN_SIDEWAYS_ASPECT_RATIO * (right - left) * width) return 0;
  return left + right > 1 ? 90 : 270;
}
