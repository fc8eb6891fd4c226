// Expressions for a page to evaluate.

/** It waits for the largest contentful paint, and gives its time in milliseconds. */
export const LCP = `new Promise(resolve => new PerformanceObserver(list => resolve(list.getEntries().at(-1).startTime))
  .observe({type: 'largest-contentful-paint', buffered: true}))`;
