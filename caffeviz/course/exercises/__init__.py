"""The checks of the course's exercises. Each works out the wanted result in numpy, and holds no solution.

Every module here is imported with the course, so one that needs an optional library imports it inside its checks.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
