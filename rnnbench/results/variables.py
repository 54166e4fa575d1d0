"""Environment variables: which are known to affect speed, and how a setting spells them."""

import re
import shlex
from collections.abc import Mapping

_AFFECTING_SPEED = re.compile(
    r"""
      MXNET_(USE_(OPERATOR_TUNING|NUM_CORES_OPERATOR_TUNING|FUSION|(MKLDNN|ONEDNN)_RNN)
        |ENGINE_TYPE|OMP_MAX_THREADS|SUBGRAPH_BACKEND|SAFE_ACCUMULATION|ENFORCE_DETERMINISM
        |BACKWARD_DO_MIRROR|MEMORY_OPT|ELIMINATE_COMMON_EXPR|RNN_USE_WEIGHT_CACHE
        |(MKLDNN|ONEDNN)_(ENABLED|CACHE_NUM)|(CPU|GPU)_(WORKER|PRIORITY|COPY)_NTHREADS
        |(CPU|GPU)_(MEM_POOL_(TYPE|RESERVE|PAGE_SIZE)|TEMP_COPY)|CPU_PARALLEL_(SIZE|RAND_COPY)
        |EXEC_(BULK_EXEC_(INFERENCE|TRAIN|MAX_NODE_TRAIN(_FWD|_BWD)?)|ENABLE_INPLACE|NUM_TEMP)
        |CUDNN_AUTOTUNE_DEFAULT|CUDA_ALLOW_TENSOR_CORE|CUDA_TENSOR_OP_MATH_ALLOW_CONVERSION)
    | OMP_(NUM_THREADS|PROC_BIND|PLACES|WAIT_POLICY|DYNAMIC|SCHEDULE|NESTED|THREAD_LIMIT
        |STACKSIZE|MAX_ACTIVE_LEVELS)
    | GOMP_(SPINCOUNT|CPU_AFFINITY|STACKSIZE)
    | KMP_(AFFINITY|BLOCKTIME|HW_SUBSET|LIBRARY|INIT_AT_FORK)
    | MKL_(NUM_THREADS|DYNAMIC|CBWR|ENABLE_INSTRUCTIONS|THREADING_LAYER|DEBUG_CPU_TYPE)
    | (MKLDNN|DNNL|ONEDNN)_(MAX_CPU_ISA|CPU_ISA_HINTS|PRIMITIVE_CACHE_CAPACITY|DEFAULT_FPMATH_MODE)
    | OPENBLAS_(NUM_THREADS|CORETYPE|L2_SIZE|MAIN_FREE|THREAD_TIMEOUT)
    | MALLOC_(ARENA_MAX|(MMAP_MAX|MMAP_THRESHOLD|TRIM_THRESHOLD|TOP_PAD|PERTURB|CHECK)_)
    | CUDA_(VISIBLE_DEVICES|DEVICE_ORDER|LAUNCH_BLOCKING|MODULE_LOADING)
    | NVIDIA_TF32_OVERRIDE | CUBLAS_WORKSPACE_CONFIG | TORCH_ALLOW_TF32_CUBLAS_OVERRIDE
    | PYTORCH_(JIT|CUDA_ALLOC_CONF) | ATEN_CPU_CAPABILITY | GLIBC_TUNABLES | LD_PRELOAD
    """,
    re.VERBOSE,
)
_CREDENTIAL = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)


def affects_speed(name: str) -> bool:
    return bool(_AFFECTING_SPEED.fullmatch(name))


def is_credential(name: str) -> bool:
    """Says whether a variable is named like a secret, such as NVIDIA_API_KEY."""
    return bool(_CREDENTIAL.search(name))


def environment_variables(setting: str) -> dict[str, str]:
    """Reads the shell words of one `--env`."""
    return {name: value for name, _, value in (x.partition("=") for x in shlex.split(setting))}


def shell_words(variables: Mapping[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
