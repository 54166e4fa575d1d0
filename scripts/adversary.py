"""Converts and fuses random models, and counts silent faults, false refusals and crashes.

    .venv/bin/python scripts/adversary.py FIRST_SEED COUNT [--jobs 2]

It uses only the public interface, so it runs on any release. Plain MXNet is the judge:

- A silent fault is another result than the model's, at a size that was taken or after SGD steps.
- A false refusal is a format that was not written, or a size that the original's graph takes and
  the result does not.
- A crash is a dead process, or an error that the manual does not name.
"""

import argparse
import collections
import contextlib
import json
import os
import runpy
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor

FAULT, REFUSAL, CRASH = "silent fault", "false refusal", "crash"
_SEEDS_PER_PROCESS = 10


def _is_near(got, wanted):
    """Each element by its own size or by 1, so that a mask's value hides nothing."""
    return got.shape == wanted.shape and (abs(got - wanted) <= 1e-3 * (1 + abs(wanted))).all()


def _in_mxnet(block):
    from adversary_models import mx

    return lambda inputs: block(*(mx.nd.array(x, dtype=x.dtype) for x in inputs)).asnumpy()


def _handed_over(model, inputs, found):
    """A function of the inputs for each result, and the PyTorch module."""
    import onnxruntime
    import torch
    from adversary_models import mx

    import rnnbench
    from rnnbench.gluon import fuse

    runs, module = {}, None
    try:
        runs["fuse"] = _in_mxnet(fuse(model, *(mx.nd.array(x, dtype=x.dtype) for x in inputs)))
    except ValueError as error:
        found.append((REFUSAL, f"fuse: {error}"))
    try:
        rnnbench.convert(model, inputs, to="onnx,torch", output="out")
    except rnnbench.UsageError as error:
        found.append((CRASH if "crash" in str(error) else REFUSAL, f"convert: {error}"))
    if os.path.exists("out/model.onnx"):
        onnxruntime.set_default_logger_severity(4)
        session = onnxruntime.InferenceSession("out/model.onnx")
        names = [each.name for each in session.get_inputs()]
        runs["onnx"] = lambda given: session.run(None, dict(zip(names, given, strict=True)))[0]
    if os.path.exists("out/model.py"):
        module = runpy.run_path("out/model.py")["load"]()
        runs["torch"] = lambda given: module(*map(torch.tensor, given)).detach().numpy()
    return runs, module


def _try_sizes(model, runs, found):
    batch, steps = model.example
    # These idioms leave the size out of the original's graph.
    _, cell, pool, *_ = model.kinds
    has_batch = cell in ("zeros of the batch", "by hand") or pool == "regrouped"
    has_steps = cell not in ("layer", "zeros of the batch") or pool in ("positions", "second half")
    for size in [(batch, steps), (3, steps), (2 * batch, steps), (batch, 7), (batch, 3 * steps)]:
        inputs = model.inputs(*size)
        truth = [_in_mxnet(model)(inputs)]
        must = (size[0] == batch or not has_batch) and (size[1] == steps or not has_steps)
        # Where the original's graph takes a size, the numbers of the example are right too.
        model.batch, model.steps = model.example
        with contextlib.suppress(Exception):
            truth.append(_in_mxnet(model)(inputs))
        for name, run in runs.items():
            try:
                got = run(inputs)
            except Exception as error:  # a runtime's errors have no common type
                found += [(REFUSAL, f"{name} at {size}: {error}")] * must
                continue
            if not any(_is_near(got, each) for each in truth):
                found.append((FAULT, f"{name} differs at {size}"))


def _try_training(model, module, found):
    import torch
    from adversary_models import mx

    inputs, rate, decay = model.inputs(*model.example), 0.1, 0.1
    tensors = [torch.tensor(each) for each in inputs]
    groups = getattr(module, "parameter_groups", lambda *_: module.parameters())(rate, decay)
    optimizer = torch.optim.SGD(groups, rate, weight_decay=decay)
    # oneDNN leaves out a dense layer's bias gradient where its weight has none.
    for frozen in (x for x in model.collect_params().values() if x.grad_req == "null"):
        frozen.grad_req, frozen.lr_mult = "write", 0
    trainer = mx.gluon.Trainer(model.collect_params(), "sgd", {"learning_rate": rate, "wd": decay})
    for _ in range(3):
        optimizer.zero_grad()
        try:
            module.train()(*tensors).sin().mean().backward()
        except RuntimeError as error:
            # A module has one graph, so it must refuse a block that has another for training.
            found += [(REFUSAL, f"training: {error}")] * (model.kinds[3] != "by mode")
            return
        optimizer.step()
        with mx.autograd.record():
            loss = model(*(mx.nd.array(x, dtype=x.dtype) for x in inputs)).sin().mean()
        loss.backward()
        trainer.step(1, ignore_stale_grad=True)
    if not _is_near(module.eval()(*tensors).detach().numpy(), _in_mxnet(model)(inputs)):
        found.append((FAULT, "torch differs after SGD steps"))


def findings(seed):
    """The model in words, and each finding's kind and cause. It writes into the current folder."""
    from adversary_models import Model

    model, found = Model(seed), []
    runs, module = _handed_over(model, model.inputs(*model.example), found)
    _try_sizes(model, runs, found)
    # MXNet's own backward pass of the first corrupts memory. The sine of a mask is only rounding.
    if module and model.kinds[2] not in ("last", "masked"):
        _try_training(model, module, found)
    return str(model), found


def _work(seeds):
    warnings.simplefilter("ignore")
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            print(json.dumps([seed, *findings(seed)]), flush=True)


def tried(seeds):
    """In processes of their own, since a fault may end one."""
    results = []
    while pending := seeds[len(results) :]:
        command = [sys.executable, __file__, str(pending[0]), str(len(pending)), "--here"]
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        results += [json.loads(x) for x in done.stdout.splitlines() if x.startswith("[")]
        if done.returncode and len(results) < len(seeds):
            cause = f"exit status {done.returncode}: {done.stderr[-300:]}"
            results.append([seeds[len(results)], "", [(CRASH, cause)]])
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    if options.here:
        return _work(seeds)
    size = min(_SEEDS_PER_PROCESS, -(-len(seeds) // options.jobs))
    counts = collections.Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for part in pool.map(tried, (seeds[n : n + size] for n in range(0, len(seeds), size))):
            for seed, model, found in part:
                counts.update({kind for kind, _ in found})
                for kind, cause in dict(reversed(found)).items():
                    print(f"{seed} ({model}): {kind}: {' '.join(cause.split())[:300]}", flush=True)
    print(f"Of {len(seeds)} models:", *(f"{x} {counts[x]};" for x in (FAULT, REFUSAL, CRASH)))
    return int(bool(counts[FAULT] or counts[CRASH]))


if __name__ == "__main__":
    sys.exit(main())
