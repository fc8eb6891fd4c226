"""An ordinary pytest suite, which knows nothing of cdp-trace."""

import os
from urllib.request import Request, urlopen

import pytest


@pytest.mark.parametrize("order", range(200), ids="order_{}".format)
def test_shows(order):
    request = Request(f"http://127.0.0.1:{os.environ['PORT']}/order", headers={"x-order": order})
    with urlopen(request) as response:
        assert b"Your order" in response.read()
