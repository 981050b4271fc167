"""Makes packages look uninstalled, also to code that only asks whether they are there."""

import sys
from importlib.machinery import PathFinder


def uninstall(*names):
    class Finder(PathFinder):
        @classmethod
        def find_spec(cls, name, path=None, target=None):
            return None if name in names else super().find_spec(name, path, target)

    sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
