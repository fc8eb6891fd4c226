import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  {languageOptions: {globals: globals.node}},
  // Some of its functions run inside DevTools.
  {files: ['**/panel.mjs', '**/viewer.mjs', '**/visit.mjs'], languageOptions: {globals: {...globals.browser, probe: 'readonly'}}},
  // `cdp-trace open` runs these in a page.
  {files: ['src/**/*.js'], languageOptions: {globals: globals.browser, sourceType: 'script'}},
];
