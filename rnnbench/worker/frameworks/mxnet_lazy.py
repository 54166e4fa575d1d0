"""Imported in place of a plain `import mxnet` by workers that every pass starts anew."""

from .mxnet_import import import_mxnet

import_mxnet(lazy=True)
