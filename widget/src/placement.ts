const GAP_PX = 8;

/**
 * Puts the panel at the bell, on the side with more room and inside the window. It sets variables
 * only, so that the phone layout can ignore them.
 */
export function place(panel: HTMLElement, bell: HTMLElement): void {
  const { top, bottom, left, right } = bell.getBoundingClientRect();
  const windowWidth = document.documentElement.clientWidth;
  const width = panel.offsetWidth;
  const isBelow = innerHeight - bottom >= top;
  const offset = Math.max(isBelow ? bottom : innerHeight - top, 0) + GAP_PX;
  const start = left + right > windowWidth ? right - width : left;
  const variables = {
    left: `${Math.max(GAP_PX, Math.min(start, windowWidth - width - GAP_PX))}px`,
    top: isBelow ? `${offset}px` : "auto",
    bottom: isBelow ? "auto" : `${offset}px`,
    room: `${innerHeight - offset - GAP_PX}px`,
  };
  for (const [name, value] of Object.entries(variables))
    panel.style.setProperty(`--${name}`, value);
}
