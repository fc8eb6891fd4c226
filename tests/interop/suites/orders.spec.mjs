import {expect, test} from '@playwright/test';

// A page costs far more than a request, so only some tests have one.
const PAGE_EVERY = 20;

for (let order = 0; order < 200; order++) {
  const headers = {'x-order': String(order)};
  if (order % PAGE_EVERY === 17) {
    test(`order_${order}`, async ({page}) => {
      await page.setExtraHTTPHeaders(headers);
      await page.goto('/order');
      await expect(page.getByText('Your order')).toBeVisible();
    });
  } else {
    test(`order_${order}`, async ({request}) => {
      await expect(await request.get('/order', {headers})).toBeOK();
    });
  }
}

if (process.env.FLAKY) test('flaky', () => expect(test.info().retry).toBe(1));
