import type { Mute } from "./wire";

/** A place in the grid. With no category, it is the whole column. */
export interface Cell extends Mute {
  destination: string;
}

export function isMuted(mutes: Mute[], { category, destination }: Cell): boolean {
  return mutes.some(
    (mute) =>
      (!mute.category || mute.category === category) &&
      (!mute.destination || mute.destination === destination),
  );
}

export function withMute(mutes: Mute[], cell: Cell): Mute[] {
  return isMuted(mutes, cell) ? mutes : [...mutes, cell];
}

/** A mute can have no exception, so a wider one is replaced by those for the rest of the grid. */
export function withoutMute(
  mutes: Mute[],
  cell: Cell,
  categories: string[],
  destinations: string[],
): Mute[] {
  const overlaps = ({ category, destination }: Mute) =>
    (!category || !cell.category || category === cell.category) &&
    (!destination || destination === cell.destination);
  const rest = ({ category, destination }: Mute): Cell[] => [
    ...(destination ? [] : destinations)
      .filter((other) => other !== cell.destination)
      .map((other) => ({ category, destination: other })),
    ...(category || !cell.category ? [] : categories)
      .filter((other) => other !== cell.category)
      .map((other) => ({ category: other, destination: cell.destination })),
  ];
  const untouched = mutes.filter((mute) => !overlaps(mute));
  return mutes.filter(overlaps).flatMap(rest).reduce(withMute, untouched);
}
