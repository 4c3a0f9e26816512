"""The project's speed and memory targets, as cases. Importing this registers those of every module here."""

import pkgutil
from importlib import import_module

for module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")
