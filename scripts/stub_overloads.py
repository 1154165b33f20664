"""A griffe extension, for the Python reference: keeps functions that have only overloads.

griffe attaches overloads to the implementation that follows them. A stub has no implementation,
so `reshape` and its like would otherwise be missing.
"""

import copy
from typing import Any

import griffe


class StubOverloads(griffe.Extension):
    def on_module_members(self, *, mod: griffe.Module, **kwargs: Any) -> None:
        for name, overloads in list(mod.overloads.items()):
            if not overloads:
                continue
            texts = dict.fromkeys(each.docstring.value for each in overloads if each.docstring)
            function = copy.copy(overloads[0])
            function.overloads = mod.overloads.pop(name)
            function.docstring = griffe.Docstring("\n\n".join(texts), parent=function)
            mod.set_member(name, function)
