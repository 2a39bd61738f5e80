import { setAttributes } from "./dom";

const PATHS = {
  bell: "M6 10a6 6 0 0 1 12 0v4l1.8 3.5H4.2L6 14zM10 20.5a2.5 2.5 0 0 0 4 0M12 4V2.8",
  close: "M6 6l12 12M18 6L6 18",
  back: "M14.5 5.5L8 12l6.5 6.5",
  sliders:
    "M4 8h9M17 8h3M4 16h3M11 16h9M15 6a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM9 14a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  dot: "M12 7.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9z",
  archive: "M3.5 5h17v4h-17zM5 9v10h14V9M10 13h4",
  restore: "M3.5 5h17v4h-17zM5 9v10h14V9M12 16.5V12M9.8 14l2.2-2.2 2.2 2.2",
  trash: "M4.5 7h15M9.5 7V4.5h5V7M6.5 7l.8 12.5h9.4L17.5 7M10.3 11v5M13.7 11v5",
  offline: "M8 18.5h9a4 4 0 0 0 1-7.9 6 6 0 0 0-11.7-.5A4.3 4.3 0 0 0 8 18.5zM4 4l16 17",
  lock: "M5.5 10.5h13V20h-13zM8.5 10.5V7.5a3.5 3.5 0 0 1 7 0v3M12 14.3v2",
  spinner: "M12 3a9 9 0 1 1-9 9",
};

export type IconName = keyof typeof PATHS;

const SVG = "http://www.w3.org/2000/svg";

export function icon(name: IconName): SVGElement {
  const svg = document.createElementNS(SVG, "svg");
  setAttributes(svg, { viewBox: "0 0 24 24", "aria-hidden": "true" });
  svg.append(document.createElementNS(SVG, "path"));
  setIcon(svg, name);
  return svg;
}

export function setIcon(svg: SVGElement, name: IconName): void {
  setAttributes(svg, { "data-icon": name });
  for (const path of svg.children) setAttributes(path, { d: PATHS[name] });
}
