// Keeps our own failures from the program.
'use strict';

/** @param {() => void} action */
function harmlessly(action) {
  try {
    action();
  } catch {
    // The recorder has gone, or this Node is too old.
  }
}

module.exports = {harmlessly};
