// What a row shows when it is opened.

const TIMES = {
  recorded: "The source recorded the time of each point.",
  derived: "The source recorded how long things took, but not when.",
  estimated: "The source has no clock, so the times are estimated.",
};

const linkTo = (result, text) =>
  /^(https?|file):/.test(result.link) && html("a", { href: result.link, target: "_blank", rel: "noreferrer" }, text);

function dating({ time, anchor, start, end }) {
  if (!time) return "";
  const span = start !== null && end !== null && `${date(start)} to ${date(end)} (${duration(end - start)}). `;
  return [span, TIMES[time] ?? time, anchor && ` Dated by: ${anchor}.`];
}

function verification({ verified, differences, not_compared }) {
  if (verified === null) return "Not verified.";
  const outcome = verified ? "Read back from the destination, and equal to the source." : "Differs from the source:";
  return [outcome, lines(differences), lines(not_compared.map((what) => `Not compared: ${what}.`))];
}

function contents({ points, new_points, metrics, steps, step, artifact_bytes }) {
  const range = steps && `, over ${step} ${whole(steps[0])} to ${whole(steps[1])}`;
  const files = artifact_bytes > 0 && ` Files: ${figure(artifact_bytes / 1e6)} MB.`;
  const sent = new_points < points && ` New in this call: ${whole(new_points)}.`;
  return points + artifact_bytes > 0 && [`${counted(points, "point")} of ${counted(metrics, "metric")}`, range, ".", sent, files];
}

function details(result) {
  const path = (address) => html("code", {}, address);
  const place = result.id;
  const commands = Object.entries(result.commands ?? {});
  const renamed = Object.entries(result.renamed).map(([old, now]) => `${old} → ${now}`);
  const facts = {
    Outcome: result.action + (result.reason && result.reason !== result.error ? `: ${result.reason}` : ""),
    Destination: result.id && (linkTo(result, place) || place),
    Verification: !result.error && verification(result),
    Contents: contents(result),
    Source: [path(result.source), result.format && quiet(` read as ${result.format}`)],
    "Joined with": lines(result.joined.map(path)),
    "Why joined": lines(result.why_joined),
    Resembles: lines(result.resembles.map(path)),
    Dates: dating(result),
    Renamed: renamed.length > 3 ? html("details", {}, html("summary", {}, counted(renamed.length, "name")), lines(renamed)) : lines(renamed),
    "Left out": byKind(result.skipped).join(", "),
    "Left behind": lines(result.left_behind),
    "Destination's limits": byKind(result.losses).join(", "),
    "To overrule": lines(commands.map(([purpose, command]) => [purpose, html("pre", {}, command)])),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return [
    result.concerns.map(({ level, topic, detail }) => html("p", { class: `note ${level}` }, html("b", {}, topic), ": ", detail)),
    html("div", { class: "charts" }, (result.curves ?? []).map((curve) => chart(curve, result.step ?? "step"))),
    html("dl", {}, known.map(([term, value]) => [html("dt", {}, term), html("dd", {}, value)])),
  ];
}
