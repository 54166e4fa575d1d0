"""Lists MXNet's and PyTorch's operators by their kind of work. One that is not listed has none."""

import re

_PREFIX = re.compile(r"aten::|^(_*(backward|contrib|sparse|linalg|np[ix]?|sg_mkldnn|quantized)_)+")
_SUFFIX = re.compile(r"(_(backward(_data)?|forward|[lr]?scalar2?|tensor|v[12])|scalar)+$")


def plain_name(operator: str) -> str:
    """Gives one name to an operator, its gradient, and its spellings in each library."""
    return _SUFFIX.sub("", _PREFIX.sub("", operator).lower()).replace("_", "")


def _names(words: str) -> frozenset[str]:
    return frozenset(word.replace("_", "") for word in words.split())


PRODUCTS = _names(
    """
    fully_connected linear dot batch_dot matmul mm bmm addmm addbmm baddbmm mv addmv gemm gemm2
    rnn syrk trmm einsum tensordot tensordot_int_axes khatri_rao
    conv convolution deconvolution deformable_convolution modulated_deformable_convolution
    conv1d conv2d conv3d mkldnn_convolution cudnn_convolution mkldnn_linear
    interleaved_matmul_encdec_qk interleaved_matmul_encdec_valatt
    interleaved_matmul_selfatt_qk interleaved_matmul_selfatt_valatt selfatt_qk selfatt_valatt
    """
)

MOVES = _names(
    """
    reshape reshape_like view unsafe_view as_strided flatten batch_flatten unflatten expand_dims
    squeeze unsqueeze atleast_1d atleast_2d atleast_3d
    transpose t permute swapaxis swapaxes moveaxis flip reverse sequence_reverse roll rot90
    depth_to_space space_to_depth im2col col2im
    slice slice_axis slice_like slice_channel crop narrow select unbind chunk unsafe_chunk
    split unsafe_split split_with_sizes hsplit dsplit sequence_last
    concat concatenate cat rnn_param_concat stack hstack vstack dstack column_stack pad
    tile repeat expand broadcast_to broadcast_like broadcast_axis broadcast_axes up_sampling
    take batch_take pick choose_element_0index gather gather_nd index index_select embedding
    sparse_embedding boolean_mask retain sparse_retain delete diag diagflat diagonal tril
    extractdiag extracttrian makediag maketrian
    scatter scatter_nd scatter_set_nd slice_assign crop_assign index_copy index_put index_update
    fill_element_0index boolean_mask_assign insert insert_slice sequence_mask
    pack_padded_sequence pad_packed_sequence
    copy copyto to to_copy clone contiguous cross_device_copy identity identity_with_attr_like_rhs
    copycpu2cpu copycpu2gpu copygpu2cpu copygpu2gpu synccopycpu2gpu synccopygpu2cpu reorder
    cast cast_storage amp_cast amp_multicast block_grad stop_gradient detach alias resolve_conj
    zeros zeros_like zeros_without_dtype new_zeros zero ones ones_like full full_like fill
    set_value set_value_op reset_arrays arange arange_like linspace eye one_hot onehot_encode
    empty empty_like empty_strided new_empty new_empty_strided resize
    """
)

_BINARY = """
    add plus sub minus mul div mod power hypot maximum minimum
    equal not_equal greater greater_equal lesser lesser_equal logical_and logical_or logical_xor
    """
ARITHMETIC = _names(
    _BINARY
    + " ".join(f"{way}_{name}" for way in ("broadcast", "elemwise") for name in _BINARY.split())
    + """
    subtract multiply true_divide pow less less_equal add_n element_wise_sum grad_add addcmul
    rsub rminus rsubtract rdiv rtrue_divide rmod rpower div_sqrt_dim quadratic
    activation act sigmoid hard_sigmoid tanh relu leaky_relu softsign softplus gelu silu threshold
    abs absolute neg negative sign reciprocal square sqrt rsqrt cbrt rcbrt exp expm1
    log log1p log2 log10 erf erfinv gammaln smooth_l1 clip clamp clamp_min clamp_max where
    logical_not round round_ste sign_ste around rint fix trunc floor ceil degrees radians
    sin cos tan sinh cosh arcsin arccos arctan arctan2 arcsinh arccosh arctanh
    layer_norm batch_norm group_norm instance_norm l2_normalization
    sum sum_axis square_sum mean moments var std norm broadcast
    fused_op thnn_fused_lstm_cell thnn_fused_lstm_cell_backward_impl thnn_fused_gru_cell
    """
)
"""The operators of gate arithmetic, with norms. `broadcast` is the gradient of broadcasting."""
