import {expect, test} from '@playwright/test';

for (const customer of ['first', 'second']) {
  test(`the ${customer} customer checks out`, async ({page}) => {
    await page.goto(`http://127.0.0.1:${process.env.PORT}/?customer=${customer}`);
    await expect(page.getByText('Thank you')).toBeVisible();
    await page.screenshot();
  });
}
