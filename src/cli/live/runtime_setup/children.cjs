// The part of Node's preloaded script that keeps itself out of a child which may not read it.
//
// It must never harm the program, so it prints nothing, throws nothing and keeps no process alive.
'use strict';

/** Under its permission model, Node before version 24 would refuse to start. `npm run` is a usual way to that. */
function stayOutOfRestrictedChildren() {
  const flag = `--require ${JSON.stringify(__filename)}`;
  const isRestricted = (/** @type {unknown} */ text) => /(^|[\s='"])--(experimental-)?permission([\s='"]|$)/.test(String(text));
  const prototype = /** @type {any} */ (require('child_process').ChildProcess.prototype);
  const spawn = prototype.spawn;
  prototype.spawn = function (/** @type {{args?: unknown[], envPairs?: string[]}} */ options) {
    const pairs = options?.envPairs ?? [];
    const index = pairs.findIndex(pair => pair.startsWith('NODE_OPTIONS='));
    if (index >= 0 && [pairs[index], ...options.args ?? []].some(isRestricted)) pairs[index] = pairs[index].replace(flag, '');
    return spawn.call(this, options);
  };
}

try {
  stayOutOfRestrictedChildren();
} catch {
  // This Node has frozen what we replace.
}
