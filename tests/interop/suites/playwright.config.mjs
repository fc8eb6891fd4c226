// An ordinary Playwright project, which knows nothing of cdp-trace.
import {defineConfig} from '@playwright/test';

export default defineConfig({
  workers: 2,
  fullyParallel: true,
  retries: 1,
  reporter: 'dot',
  outputDir: process.env.RESULTS_DIR,
  use: {baseURL: `http://127.0.0.1:${process.env.PORT}`, launchOptions: {executablePath: process.env.BROWSER}},
});
