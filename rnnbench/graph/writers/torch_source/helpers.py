"""Functions that a generated file includes if it calls them, where PyTorch has no equal."""

from __future__ import annotations

import re

from ..walk import REFUSED_LENGTH, REFUSED_NAN, REFUSED_TIE, STABLE_UP_TO

_SOURCES = f'''
def run_packed(rnn, x, lengths, state=None):
    """Runs each sequence up to its own length. The outputs after that are zero."""
    steps = x.shape[1 if rnn.batch_first else 0]
    lengths = lengths.to(x.device, torch.long)
    packed = nn.utils.rnn.pack_padded_sequence(
        x,
        lengths.clamp(1, steps).cpu(),
        rnn.batch_first,
        enforce_sorted=False,
    )
    packed, state = rnn(packed, state)
    y, _ = nn.utils.rnn.pad_packed_sequence(packed, rnn.batch_first, total_length=steps)
    is_empty = lengths[:, None] < 1  # PyTorch cannot pack a length of 0
    return y.masked_fill(is_empty[:, None] if rnn.batch_first else is_empty, 0), state


def keep_directions_apart(rnn):
    """In the original, each direction reads only its own outputs from the layer below.

    The weights on the other direction's outputs are zero, and this keeps them so in
    training. It looks before every call, since a copy of a weight has lost its hook.
    """

    def mask_gradients(rnn, _):
        for name, weight in rnn.named_parameters():
            is_upper = name.startswith("weight_ih") and "_l0" not in name
            is_masked = getattr(weight, "masked", None) == id(weight)
            if is_upper and weight.requires_grad and not is_masked:
                mask = torch.zeros_like(weight)
                mask.chunk(2, 1)[name.endswith("reverse")].fill_(1)
                weight.register_hook(lambda grad, mask=mask: grad * mask.to(grad))
                weight.masked = id(weight)

    rnn.register_forward_pre_hook(mask_gradients)


def mask_padding(x, lengths, dim, value=0):
    """Fills the steps past each sequence's length. Time is on axis `dim`, 0 or 1."""
    places = torch.arange(x.shape[dim], device=x.device)
    is_padding = places >= lengths.to(places)[:, None]
    is_padding = is_padding if dim else is_padding.T
    return x.masked_fill(is_padding[(..., *[None] * (x.dim() - 2))], value)


def last_step(x, lengths, dim):
    """Each sequence's last real step. Time is on axis `dim`, 0 or 1."""
    rows = torch.arange(lengths.shape[0], device=x.device)
    return x.movedim(dim, 1)[rows, lengths.to(rows) - 1]


def reverse_steps(x, lengths, dim):
    """Reverses each sequence, and leaves its padding. Time is on axis `dim`, 0 or 1."""
    rows = torch.arange(lengths.shape[0], device=x.device)[:, None]
    steps = torch.arange(x.shape[dim], device=x.device)
    mirrored = lengths.to(steps)[:, None] - 1 - steps
    return x.movedim(dim, 1)[rows, mirrored.where(mirrored >= 0, steps)].movedim(1, dim)


def masked_softmax(x, lengths, dim):
    """A softmax over the first `lengths` places on axis `dim`. The others get zero."""
    torch._assert_async(
        (lengths <= x.shape[dim]).all(),
        "softmax {REFUSED_LENGTH}",
    )
    places = torch.arange(x.shape[dim], device=x.device)
    is_padding = (places >= lengths.to(places)[..., None]).movedim(-1, dim)
    x = x.masked_fill(is_padding, -torch.inf)
    return x.softmax(dim).masked_fill(is_padding, 0)


def extreme(reduce, x, dims, keepdim=False):
    """As in MXNet, each of several tied values gets the whole gradient."""
    result = reduce(x.detach(), dims, keepdim=True)
    if x.requires_grad:
        is_chosen = (x == result) & x.isfinite()
        result = result + (x - x.detach()).where(is_chosen, 0).sum(dims, keepdim=True)
    return result if keepdim else result.squeeze(dims)


def rank(x, dim, descending, untied=None):
    """Sorts. MXNet's order is not defined for a NaN, or for ties on a long axis.

    A tie is refused among the `untied` ranks, from which the model computes on.
    """
    torch._assert_async(~x.isnan().any(), "sort {REFUSED_NAN}")
    values, places = x.sort(dim=dim, descending=descending, stable=True)
    if untied:
        best = values.movedim(dim, 0)[untied]
        has_tie = (best[1:] == best[:-1]).any() & (x.shape[dim] > {STABLE_UP_TO})
        torch._assert_async(~has_tie, "sort {REFUSED_TIE}")
    return values, places


def relu(x):
    """As in MXNet, a NaN becomes 0."""
    return x.where(x > 0, 0)


def without_nan(outputs):
    """MXNet's relu cell starts again from 0 after a NaN, and PyTorch's cannot."""
    torch._assert_async(~outputs.isnan().any(), "relu RNN {REFUSED_NAN}")
    return outputs


def for_max_pool(x):
    """As in MXNet, pooling skips a NaN, and starts from the lowest finite number."""
    lowest = torch.finfo(x.dtype).min
    return x.where(x > lowest, lowest)


def batch_norm(x, mean, variance, weight, bias, training, eps=1e-5, momentum=0.1):
    """As on MXNet's CPU, the running variance is the biased one."""
    if not training:
        return F.batch_norm(x, mean, variance, weight, bias, eps=eps)
    new = torch.var_mean(x.detach(), (0, *range(2, x.dim())), correction=0)
    variance.lerp_(new[0].to(variance), momentum)
    mean.lerp_(new[1].to(mean), momentum)
    return torch.batch_norm(x, weight, bias, None, None, True, 0, eps, True)


class BatchNorm(nn.BatchNorm1d):
    def forward(self, x):
        stored = self.running_mean, self.running_var, self.weight, self.bias
        return batch_norm(x, *stored, self.training, self.eps, self.momentum)


def modulo(x, y):
    """As in MXNet: zero where the divisor is, and in float64 for large integers."""
    if x.dtype == torch.int64:
        return modulo(x.double(), y.double()).long()
    return x.remainder(y + (y == 0)).masked_fill(y == 0, 0)


def check_sizes(*rows):
    """Each row holds a name, a tensor and its sizes.

    A size is a number, None for any, or a pair of the least and the most.
    """
    for name, x, sizes in rows:
        if x.ndim != len(sizes):
            axes = "axis" if len(sizes) == 1 else "axes"
            raise ValueError(f"{{name}} must have {{len(sizes)}} {{axes}}")
        for axis, allowed in enumerate(sizes):
            if isinstance(allowed, tuple):
                low, high = allowed
                if low <= x.shape[axis] and (not high or x.shape[axis] <= high):
                    continue
                span = f"from {{low}} to {{high}}" if high else f"of at least {{low}}"
                wanted = f"a size {{span}}"
            else:
                if allowed is None or x.shape[axis] == allowed:
                    continue
                wanted = f"size {{allowed}}"
            raise ValueError(f"{{name}} must have {{wanted}} on axis {{axis}}")


def sample_gamma(shape, scale):
    """Draws once for each element."""
    gamma = torch.distributions.Gamma(shape, 1 / scale, validate_args=False)
    return gamma.sample()


def sample_classes(probabilities, *draws):
    """Draws classes from the last axis. Also gives their log-probabilities."""
    rows = probabilities.reshape(-1, probabilities.shape[-1])
    count = torch.Size(draws).numel()
    chances = torch.rand(rows.shape[0], count, dtype=rows.dtype, device=rows.device)
    # As in MXNet, the last class takes whatever the others leave.
    chosen = (rows.cumsum(1)[:, None, :-1] <= chances[..., None]).sum(2)
    shape = (*probabilities.shape[:-1], *draws) or (1,)
    return chosen.reshape(shape), rows.gather(1, chosen).log().reshape(shape)
'''

HELPERS = {x.split()[1].partition("(")[0]: x for x in _SOURCES.strip().split("\n\n\n")}


def helpers_for(code: str) -> list[str]:
    """Returns the helpers that the code calls, and those that they call in turn."""

    def called(text: str) -> list[str]:
        return [x for name, x in HELPERS.items() if re.search(rf"(?<![\w.]){name}\(", text)]

    return called("\n".join(called(code)))
