// An ordinary Playwright project, which knows nothing of cdp-trace.
import {defineConfig} from '@playwright/test';

export default defineConfig({
  workers: 2,
  fullyParallel: true,
  reporter: 'list',
  outputDir: process.env.RESULTS_DIR,
  use: {launchOptions: {executablePath: process.env.BROWSER}},
  webServer: {command: process.env.BACKEND, wait: {stdout: /Listening on port (?<port>\d+)/}},
});
