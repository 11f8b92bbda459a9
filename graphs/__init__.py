"""Ready-to-run graphs. As an app, this package serves the `graph` of each of its modules."""

import pkgutil
from importlib import import_module

for _module in pkgutil.iter_modules(__path__):
    if _graph := getattr(import_module(f"{__name__}.{_module.name}"), "graph", None):
        globals()[f"{_module.name}_graph"] = _graph
