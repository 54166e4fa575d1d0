"""For each operator, a call with random attributes. An optional one is left out half the time.

`shapes` gives the inputs' shapes.
"""

from graphs import S

A, B, IMAGE, IDS, LENGTHS = map(S.var, ("a", "b", "image", "ids", "lengths"))
AXES, ANY_FLAG = (0, 1, 2, -1, -2), (True, False)
SOME_AXES = (*AXES, (0, 2), (1, -1), (0, 1, 2), ())
BY_TIME = S.swapaxes(A, 0, 1)
SEQUENCE = S.sum(IMAGE, axis=2)
INTERNAL = S._internal


def shapes(n):
    return {
        "a": (n, 4, 6),
        "b": (n, 4, 6),
        "image": (n, 4, 7, 8 + n),
        "ids": (n, 4),
        "lengths": (n,),
    }


def call(function, *inputs, always=None, **optional):
    """`always` and `optional` give the values to choose from."""

    def make(random):
        chosen = (always or {}) | {k: x for k, x in optional.items() if random.random() < 0.5}
        arguments = {name: random.choice(values) for name, values in chosen.items()}
        return function(*inputs, **arguments)

    return make


def by_name(name):
    return getattr(INTERNAL if name[0] == "_" else S, name)


def _recurrent(mode, projection=0, dtype="float32", num_layers=1, bidirectional=False, **more):
    rows = num_layers * (1 + bidirectional)
    sizes = (projection or 3, 3)[: 1 + (mode == "lstm")]
    states = [
        S.broadcast_axis(S.expand_dims(S.slice_axis(S.sum(B, 1), 1, 0, x), 0), 0, rows)
        for x in sizes
    ]
    # Cast first: ONNX Runtime 1.32 crashes on a transpose, a cast and a product in that order.
    data, states = S.swapaxes(S.cast(A, dtype), 0, 1), [S.cast(each, dtype) for each in states]
    # Without its states as outputs, MXNet crashes on a projection.
    more |= {"projection_size": projection, "state_outputs": True} if projection else {}
    flat = S.var("rnn_parameters", dtype=dtype)
    return S.RNN(
        data,
        flat,
        *states,
        mode=mode,
        state_size=3,
        num_layers=num_layers,
        bidirectional=bidirectional,
        **more,
    )


def _loop(outputs, states):
    weight = S.var("loop_weight", shape=(6, 6))

    def step(xs, carried):
        new = S.tanh(S.dot(xs[0], weight) + carried[0] * xs[1])
        return [new, S.sum(new, 1)][:outputs], [new, carried[-1] * 0.5][:states]

    found = S.contrib.foreach(step, [BY_TIME, BY_TIME * 2], [S.sum(B, 1), S.max(B, 1)][:states])
    return S.Group([x for each in found for x in each])


def _window(axes):
    return {"stride": [(1,) * axes, (2, 1)[:axes], (2,) * axes], "pad": [(0,) * axes, (1,) * axes]}


def _with_lengths(function, use, axis=0, **more):
    lengths = {"sequence_length": LENGTHS, "use_sequence_length": True} if use else {}
    return function(A if axis else BY_TIME, **lengths, **more, **({"axis": 1} if axis else {}))


def _masked_softmax(axis, **more):
    scores = S.sum(A, axis=2) if axis else S.sum(BY_TIME, axis=2)
    return S.softmax(scores, S.cast(LENGTHS, "int32"), axis=axis, use_length=True, **more)


_UNARY = (
    "abs exp log sqrt reciprocal sign floor ceil sin cos tan sinh cosh tanh erf relu softsign "
    "arcsin arccos arctan arcsinh arccosh arctanh negative sigmoid rsqrt square log2 log10 "
    "logical_not log1p expm1 round rint fix trunc _copy BlockGrad make_loss MakeLoss "
    "zeros_like ones_like Flatten shape_array size_array argmax_channel"
)
_BINARY = (
    *("power", "maximum", "minimum", "mod", "hypot", "equal", "not_equal", "greater"),
    *("greater_equal", "lesser", "lesser_equal", "logical_and", "logical_or", "logical_xor"),
)
_BASIC = ("add", "sub", "mul", "div")
_WITH_SCALAR = (*_BINARY, "plus", "minus", "mul", "div", "rminus", "rdiv", "rpower", "rmod")
_REDUCING = {"axis": SOME_AXES, "keepdims": ANY_FLAG}
_RANKING = {"axis": (1, 2, -1), "is_ascend": ANY_FLAG}
_PRODUCT = {"transpose_a": ANY_FLAG, "transpose_b": ANY_FLAG}
_SQUARES = S.slice_axis(A, 2, 0, 4), S.slice_axis(B, 2, 0, 4)
_CUBE = S.var("cube_weight", shape=(6, 2, 6))
_NORMING = {"eps": (1e-5, 0.1), "fix_gamma": ANY_FLAG, "use_global_stats": ANY_FLAG}
_POOLING = {"pool_type": ("max", "avg", "sum"), "global_pool": (False, False, True)}
_RESHAPES = [
    *[(-3, -2), (0, -3), (0, -4, 2, -1, -2), (0, 0, -4, -1, 3), (-1, 0), (-2, 1), (-1, 2, 0)],
    *[(0, -4, 2, 2, 0), (-1,), (-4, 1, -1, -3)],
]
_SLICES = [
    {"begin": (0, 1), "end": (None, 3)},
    {"begin": (None, -3, 1), "end": (None, -1, None), "step": (None, 1, 2)},
    {"begin": (None, None, 4), "end": (None, None, 0), "step": (1, -1, -2)},
    {"begin": (None, 0, 0), "end": (None, 9, 2)},
]

CASES = {
    **{name: [call(by_name(name), A)] for name in _UNARY.split()},
    **{
        f"broadcast_{x}": [call(by_name(f"broadcast_{x}"), A, S.max(B, 1, keepdims=True))]
        for x in (*_BASIC, *_BINARY)
    },
    **{f"elemwise_{x}": [call(by_name(f"elemwise_{x}"), A, B)] for x in _BASIC},
    **{f"_{x}": [call(by_name(f"_{x}"), A, B)] for x in _BINARY},
    **{
        f"_{x}_scalar": [call(by_name(f"_{x}_scalar"), A, always={"scalar": (2, 0.5, -3, 0)})]
        for x in _WITH_SCALAR
    },
    **{
        x: [call(by_name(x), A, exclude=ANY_FLAG, **_REDUCING)]
        for x in ("sum", "mean", "max", "min", "prod")
    },
    **{
        x: [call(by_name(x), A, always={"axis": AXES}, keepdims=ANY_FLAG)]
        for x in ("argmax", "argmin")
    },
    **{
        x: [call(by_name(x), A, axis=AXES, temperature=(0.5, 2.5))]
        for x in ("log_softmax", "softmin")
    },
    **{x: [call(by_name(x), A, **_RANKING)] for x in ("sort", "argsort")},
    "Cast": [call(S.cast, A, always={"dtype": ("int32", "float64")})],
    "batch_dot": [call(S.batch_dot, *_SQUARES, **_PRODUCT)],
    "amp_cast": [call(S.amp_cast, A, always={"dtype": ("float32",)})],
    "norm": [call(S.norm, A, ord=(1, 2), axis=(*AXES, (0, 2)), keepdims=ANY_FLAG)],
    "topk": [call(S.topk, A, k=(1, 3, 0), ret_typ=("value", "both", "mask"), **_RANKING)],
    "_np_cumsum": [call(S.cumsum, A, axis=(0, 1, 2))],
    "Activation": [
        call(S.Activation, A, always={"act_type": [x]})
        for x in ("relu", "sigmoid", "tanh", "softrelu", "softsign")
    ],
    "LeakyReLU": [
        call(S.LeakyReLU, A, act_type=("elu", "selu", "gelu"), slope=(0.1, 2)),
        *(call(S.LeakyReLU, x, always={"act_type": ["prelu"]}) for x in (A, IMAGE, IDS)),
    ],
    "hard_sigmoid": [call(S.hard_sigmoid, A, alpha=(0.1, 1), beta=(0, 0.7))],
    "clip": [call(S.clip, A, always={"a_min": (-1, 0), "a_max": (0.5, 3)})],
    "_contrib_div_sqrt_dim": [call(S.contrib.div_sqrt_dim, IMAGE)],
    "add_n": [call(S.add_n, A, B, A)],
    "where": [call(S.where, A > 0, A, B), call(S.where, LENGTHS - 1, A, B)],
    "Reshape": [
        *(call(S.reshape, A, always={"shape": [x]}) for x in _RESHAPES),
        call(S.reshape, A, always={"shape": [(-1, 0), (-1, 2, 2, 0)], "reverse": [True]}),
        call(S.Reshape, A, always={"target_shape": [(0, 6)]}),
        call(S.Reshape, A, always={"target_shape": [(9, 3, 8)], "keep_highest": [True]}),
    ],
    "reshape_like": [
        call(S.reshape_like, S.flatten(A), B),
        lambda _: S.reshape_like(S.flatten(A), B, lhs_begin=1, rhs_begin=-2),
        lambda _: S.reshape_like(S.reshape(A, (-3, 0)), B, lhs_begin=0, lhs_end=1, rhs_end=2),
    ],
    "transpose": [call(S.transpose, A, axes=[(1, 0, 2), (2, 0, 1)])],
    "SwapAxis": [call(S.swapaxes, A, dim1=(0, 1, 2), dim2=(0, 1, 2))],
    "expand_dims": [call(S.expand_dims, A, always={"axis": (*AXES, 3)})],
    "squeeze": [
        call(S.squeeze, S.sum(A, (1, 2), keepdims=True), always={"axis": (1, -1, (1, 2))}),
        call(S.squeeze, S.dot(S.sum(A, (0, 1), keepdims=True), _CUBE)),
    ],
    "Concat": [call(S.concat, A, B, dim=AXES)],
    "_rnn_param_concat": [call(INTERNAL._rnn_param_concat, A, B, dim=(0, 1))],
    "stack": [call(S.stack, A, B, axis=AXES)],
    "SliceChannel": [
        call(S.split, A, 2, axis=(1, 2, -1)),
        call(S.split, A, 4, squeeze_axis=ANY_FLAG),
        call(S.split, S.concat(A, B, dim=0), 2, 0),
    ],
    "_split_v2": [
        call(S.split_v2, A, 2, always={"axis": (1, 2)}),
        call(S.split_v2, A, (1, 3), always={"axis": (1, 2)}),
    ],
    "reverse": [call(S.reverse, A, always={"axis": (0, 2, (0, 1))})],
    "tile": [call(S.tile, A, always={"reps": [(2,), (2, 1, 3), (2, 1, 1, 2)]})],
    "repeat": [call(S.repeat, A, 2, axis=AXES)],
    "UpSampling": [lambda _: S.UpSampling(IMAGE, scale=2, sample_type="nearest")],
    "broadcast_axis": [
        call(S.broadcast_axis, S.sum(A, (1, 2), keepdims=True), axis, size)
        for axis, size in ((1, 3), ((1, 2), (2, 5)))
    ],
    "broadcast_to": [call(S.broadcast_to, S.sum(A, 1, keepdims=True), (0, 3, 0))],
    "broadcast_like": [
        call(S.broadcast_like, S.sum(A, 0, keepdims=True), B),
        lambda _: S.broadcast_like(S.sum(A, 1, keepdims=True), IMAGE, lhs_axes=(1,), rhs_axes=(3,)),
    ],
    "Pad": [
        call(
            S.pad,
            IMAGE,
            always={
                "mode": ("constant", "edge", "reflect"),
                "pad_width": [(0, 0, 0, 0, 1, 2, 3, 0)],
            },
            constant_value=(-2,),
        )
    ],
    "_zeros": [lambda _: A + S.zeros((0, 4, 6)), lambda _: S.reshape(A, (-1, 6)) + S.zeros((0, 6))],
    "_ones": [lambda _: S.broadcast_add(A, S.ones((4, 6)))],
    "_full": [lambda _: S.broadcast_add(A, S.full((6,), 2.5))],
    "_eye": [lambda random: S.broadcast_add(A, S.eye(4, 6, random.choice((0, 1, -1))))],
    "_arange": [
        lambda _, x=x: S.broadcast_add(A, S.arange(*x))
        for x in ((6,), (1, 7), (2, -1, -0.5), (0, 3, 1, 2))
    ],
    "_contrib_arange_like": [call(S.contrib.arange_like, A, axis=AXES, start=(2,), step=(0.5,))],
    "slice": [lambda _, x=x: S.slice(A, **x) for x in _SLICES],
    "slice_axis": [
        call(
            S.slice_axis, A, always={"axis": (1, 2, -1), "begin": (0, 1, -3), "end": (None, -1, 4)}
        )
    ],
    "slice_like": [call(S.slice_like, S.tile(A, (2, 2, 1)), B, axes=[(0,), (1, -1)])],
    "Embedding": [lambda _: S.Embedding(IDS, input_dim=4, output_dim=2)],
    "take": [call(S.take, A, IDS, axis=AXES, mode=("clip", "wrap"))],
    "pick": [
        call(S.pick, A, IDS, axis=(2,), keepdims=ANY_FLAG, mode=("clip", "wrap")),
        lambda _: S.pick(A, S.sum(B, 1), axis=1),
    ],
    "batch_take": [call(S.batch_take, S.flatten(A), S.cast(LENGTHS, "int32"))],
    "gather_nd": [call(S.gather_nd, S.transpose(A), S.stack(LENGTHS, LENGTHS - 1))],
    "one_hot": [
        call(S.one_hot, IDS, 4, on_value=(3,), off_value=(-1,), dtype=("int32", "float32"))
    ],
    "SequenceMask": [
        call(_with_lengths, S.SequenceMask, always={"use": (1, 1, 0)}, axis=(0, 1), value=(-2,))
    ],
    "SequenceLast": [call(_with_lengths, S.SequenceLast, always={"use": (1, 1, 0)}, axis=(0, 1))],
    "SequenceReverse": [call(_with_lengths, S.SequenceReverse, always={"use": (1, 1, 0)})],
    "FullyConnected": [
        call(S.FullyConnected, x, always={"num_hidden": [3]}, flatten=ANY_FLAG, no_bias=ANY_FLAG)
        for x in (A, IDS)
    ],
    "_linalg_gemm2": [call(S.linalg.gemm2, *_SQUARES, alpha=(0.5,), **_PRODUCT)],
    "dot": [
        call(S.dot, A, _CUBE, transpose_b=ANY_FLAG),
        call(S.dot, S.transpose(A), _CUBE, always={"transpose_a": [True]}),
        call(S.dot, IDS, IDS, always={"transpose_b": [True]}),
        call(S.dot, LENGTHS, LENGTHS),
    ],
    **{
        name: [
            call(
                by_name(name),
                x,
                always={"kernel": [(3, 2)[:n], (1,) * n], "num_filter": [6]},
                num_group=(2,),
                no_bias=ANY_FLAG,
                dilate=[(2,) * n],
                **_window(n),
            )
            for x, n in ((IMAGE, 2), (SEQUENCE, 1))[: 1 if "v1" in name else 2]
        ]
        for name in ("Convolution", "Convolution_v1", "Deconvolution")
    },
    "Pooling": [
        *(
            call(
                S.Pooling,
                x,
                always={"kernel": [(3, 2)[:n]]},
                count_include_pad=ANY_FLAG,
                **_POOLING,
                **_window(n),
            )
            for x, n in ((IMAGE, 2), (SEQUENCE, 1))
        ),
        call(
            S.Pooling,
            IMAGE,
            always={"kernel": [(3, 3)], "pooling_convention": ["full"]},
            **_window(2),
        ),
    ],
    "BatchNorm": [call(S.BatchNorm, x, axis=(1, 2, -2), **_NORMING) for x in (A, IMAGE)]
    + [call(S.BatchNorm, IDS)],
    "BatchNorm_v1": [call(S.BatchNorm_v1, IMAGE, **_NORMING)],
    "LayerNorm": [call(S.LayerNorm, A, axis=(1, 2, -1), eps=(0.1,))],
    "InstanceNorm": [call(S.InstanceNorm, x, eps=(0.1,)) for x in (A, IMAGE)],
    "L2Normalization": [call(S.L2Normalization, IMAGE, eps=(0.1,), mode=("channel", "spatial"))],
    "LRN": [call(S.LRN, IMAGE, always={"nsize": (3, 5)}, alpha=(0.1,), beta=(0.5,), knorm=(1,))],
    "softmax": [
        call(S.softmax, A, axis=AXES, temperature=(2.5,)),
        call(_masked_softmax, always={"axis": (0, 1)}, temperature=(2.5,)),
    ],
    "SoftmaxActivation": [
        call(S.SoftmaxActivation, x, mode=("instance", "channel")) for x in (A, IMAGE)
    ]
    + [call(S.SoftmaxActivation, IDS)],
    "Dropout": [call(S.Dropout, A, p=(0.1,))],
    "RNN": [
        call(_recurrent, *x, num_layers=(1, 3), bidirectional=ANY_FLAG, state_outputs=(True,))
        for x in (
            *(
                (mode, 0, dtype)
                for mode in ("lstm", "gru", "rnn_tanh", "rnn_relu")
                for dtype in ("float32", "float64")
            ),
            ("lstm", 2),
        )
    ],
    "_foreach": [call(_loop, *x) for x in ((1, 1), (2, 2), (0, 1))],
}
