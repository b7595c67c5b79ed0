// Times for the benchmarks, which print ratios that were taken in one run.

const ROUNDS = 7;

/** Each returns its time. They take turns, so that a noisy moment hits both alike. */
export async function compare(what, work, base, rounds = ROUNDS) {
  const times = [[], []];
  for (let round = 0; round < rounds; round++) for (const [index, each] of [work, base].entries()) times[index].push(await each());
  report(what, ...times.map(median));
}

export function report(what, time, usual) {
  console.log(`${what}: ${time.toFixed(0)} ms / ${usual.toFixed(0)} ms = ${(time / usual).toFixed(2)}`);
}

export function median(times) {
  return times.toSorted((a, b) => a - b)[times.length >> 1];
}

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}
