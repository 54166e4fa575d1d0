"""Loads MXNet for the Gluon variants, which every pass does anew."""

from __future__ import annotations

from ..frameworks.mxnet_import import import_mxnet

# One that is missing here still works, but is compiled inside the first step, whose time is stored.
_USED = """
Activation Dropout FullyConnected RNN SliceChannel _MulScalar _copyto _foreach _full _mul_scalar
_rnn_param_concat _zeros concat elemwise_add elemwise_mul elemwise_sub flip identity log_softmax
mean multi_sgd_update ones_like pick relu reshape sgd_update sigmoid split stack swapaxes tanh
zeros_like _npi_copyto _npi_swapaxes _npx_relu _npx_sigmoid _npx_slice_channel
"""

import_mxnet(ready=set(_USED.split()))
