"""Traces a new tab with pychrome, again and again, until a trace has an event of the given name."""

import queue
import sys
import time

import pychrome

url, wanted = sys.argv[1:]
browser = pychrome.Browser(url=url)
tab = browser.new_tab()
names = set()
completions = queue.Queue()
tab.Tracing.dataCollected = lambda value: names.update(event["name"] for event in value)
tab.Tracing.tracingComplete = lambda **params: completions.put(params)
tab.start()
for _ in range(300):
    tab.Tracing.start()
    time.sleep(0.2)
    tab.Tracing.end()
    completions.get(timeout=60)
    if wanted in names:
        print("found", wanted)
        break
browser.activate_tab(tab)
browser.close_tab(tab)
