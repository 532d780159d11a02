const ITEM_BYTES = 1024;

/** A JSON document of 1 KB. */
export function sampleItem(revision: number): string {
  const start = `{"revision":${revision},"text":"`;
  return `${start.padEnd(ITEM_BYTES - 2, "The tide turns at six. ")}"}`;
}

/** Draws ranks from 0 to `count - 1`, each with a chance in proportion to 1 / (rank + 1). */
export function zipf(count: number, random: () => number): () => number {
  let total = 0;
  const cumulative = Float64Array.from({ length: count }, (_, rank) => (total += 1 / (rank + 1)));
  return () => {
    const point = random() * total;
    let [low, high] = [0, count - 1];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (cumulative[middle] < point) low = middle + 1;
      else high = middle;
    }
    return low;
  };
}
