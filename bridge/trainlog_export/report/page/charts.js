// Curves as SVG. A value that is not finite is a gap in the line, with a red mark above it.

function extent(numbers) {
  const finite = numbers.filter((number) => number !== null);
  return finite.length ? [Math.min(...finite), Math.max(...finite)] : [0, 0];
}

function scale([low, high], from, to) {
  // Halving keeps the span of very large values finite.
  return (value) => (from + (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5) * (to - from)).toFixed(1);
}

function drawn({ steps, values }, left, top, right, bottom) {
  const x = scale(extent(steps), left, right);
  const y = scale(extent(values), bottom, top);
  let line = "";
  let gaps = "";
  values.forEach((value, at) => {
    if (value === null) gaps += `M${x(steps[at])} ${top}v5`;
    else line += `${at && values[at - 1] !== null ? "L" : "M"}${x(steps[at])} ${y(value)}h0`;
  });
  const kind = values.length === 1 ? "line dot" : "line";
  return [svg("path", { class: kind, d: line }), gaps && svg("path", { class: "gaps", d: gaps })];
}

const sparkline = (curve) =>
  svg("svg", { class: "spark", viewBox: "0 0 110 30", "aria-hidden": "true" }, drawn(curve, 2, 2, 108, 28));

function chart(curve, axis) {
  const [left, top, right, bottom] = [58, 8, 254, 112];
  const [first, last] = extent(curve.steps);
  const [low, high] = extent(curve.values);
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  const levels = high > low ? [[top, high], [bottom, low]] : [[(top + bottom) / 2, low]];
  const shown = curve.points > curve.steps.length ? `, ${curve.steps.length} drawn` : "";
  const gaps = curve.values.includes(null) ? "; red marks NaN or infinity" : "";
  return html(
    "figure",
    {},
    html("figcaption", {}, html("b", {}, curve.metric), quiet(` ends at ${figure(curve.values.at(-1))}`)),
    svg(
      "svg",
      { viewBox: "0 0 260 132", role: "img", "aria-label": curve.metric },
      svg("path", { class: "axis", d: `M${left} ${top}H${right}M${left} ${bottom}H${right}` }),
      levels.map(([y, value]) => label(left - 6, y + 4, "end", figure(value, 3))),
      label(left, 127, "start", whole(first)),
      label((left + right) / 2, 127, "middle", axis),
      label(right, 127, "end", whole(last)),
      drawn(curve, left, top, right, bottom),
    ),
    quiet(counted(curve.points, "point") + shown + gaps),
  );
}
