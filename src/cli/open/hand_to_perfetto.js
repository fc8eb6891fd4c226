// Runs in Perfetto's UI, and gives it a trace by the messages that the UI offers to other pages.

const PING_INTERVAL_MS = 50;
const UI_TIMEOUT_MS = 45_000;

/** @returns {Promise<void>} */
function waitForUi() {
  return new Promise((resolve, reject) => {
    const pings = setInterval(() => postMessage('PING', '*'), PING_INTERVAL_MS);
    setTimeout(() => reject(new Error('the page does not answer as Perfetto does')), UI_TIMEOUT_MS);
    addEventListener('message', message => {
      if (message.data !== 'PONG') return;
      clearInterval(pings);
      resolve();
    });
  });
}

/**
 * The UI opens the file that is put into this input. So no server has to offer the file.
 * @param {string} title
 * @returns {Promise<HTMLInputElement>}
 */
// eslint-disable-next-line no-unused-vars -- `cdp-trace open` adds the call.
async function makeFileInput(title) {
  await waitForUi();
  const input = document.createElement('input');
  input.type = 'file';
  input.addEventListener('change', async () => {
    for (const file of input.files ?? []) {
      const buffer = await file.arrayBuffer();
      postMessage({perfetto: {buffer, title, fileName: title}}, location.origin, [buffer]);
    }
  });
  return input;
}
