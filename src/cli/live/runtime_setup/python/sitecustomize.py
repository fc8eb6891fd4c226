"""Python runs this at its start, since cdp-trace has put this folder first in PYTHONPATH.

It hides the program's own `sitecustomize`, so it runs that too. Any Python must be able to parse it.
"""

import os
import sys

if sys.version_info >= (3, 8):  # noqa: UP036
    import cdp_trace_imports

    cdp_trace_imports.watch_imports()

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
this_module = sys.modules.pop("sitecustomize")
try:
    import sitecustomize  # noqa: F401
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
    sys.modules["sitecustomize"] = this_module
