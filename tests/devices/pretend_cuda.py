"""A stand-in for an NVIDIA card. It computes on the CPU, and refuses what CUDA would refuse.

`install()` lasts for the rest of the process. `python pretend_cuda.py ARGS` runs `course ARGS`.
A tensor is "on the card" if its storage bears our mark, so its views are too.
"""

import os
import weakref
from functools import wraps
from importlib import import_module

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CARD, CPU = torch.device("cuda", 0), torch.device("cpu")
T4, A100 = (7, 5), (8, 0)  # compute capabilities: float16, and bfloat16
HALVES = torch.float16, torch.bfloat16
# What autocast does on CUDA, which differs from what it does on a CPU.
IN_HALF = {"linear", "matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "addmm", "baddbmm"}
IN_HALF |= {"einsum", "scaled_dot_product_attention"}
IN_FULL = {"softmax", "log_softmax", "layer_norm", "cross_entropy", "nll_loss", "mse_loss", "sum"}
IN_FULL |= {"cumsum", "exp", "log", "pow", "__pow__", "rsqrt", "norm", "cdist", "logsumexp"}
MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as", "is_same_size", "tensor", "as_tensor"}
MAY_MIX |= {"new_tensor", "__set__", "_has_compatible_shallow_copy_type"}
memory = {"now": 0, "peak": 0}  # bytes of the marked storages


def on_card(value):
    is_plain = isinstance(value, Tensor) and value.layout == torch.strided
    with torch._C.DisableTorchFunction():
        return is_plain and hasattr(value.untyped_storage(), "on_card")


def mark(value):
    with torch._C.DisableTorchFunction():
        if isinstance(value, Tensor) and value.is_cpu and not on_card(value):
            storage = value.untyped_storage()
            storage.on_card, size = True, storage.nbytes()
            memory["now"] += size
            memory["peak"] = max(memory.values())
            weakref.finalize(storage, lambda: memory.update(now=memory["now"] - size))
    return value


def moved(tensor, name, args, kwargs):
    """`to`, `cuda`, `cpu` and `type_as`. Between two devices there is always a copy."""
    like = args[0] if args and isinstance(args[0], Tensor) else None
    if like is not None:
        device, dtype = CARD if on_card(like) else like.device, like.dtype
    elif name == "to":
        options = {key: value for key, value in kwargs.items() if key != "copy"}
        device, dtype, *_ = torch._C._nn._parse_to(*args, **options)
    else:
        device, dtype = torch.device(name), None
    to_card = on_card(tensor) if device is None else device.type == "cuda"
    copy = to_card != on_card(tensor) or kwargs.get("copy", False)
    result = tensor.to(CPU if to_card else device, dtype, copy=copy)
    return mark(result) if to_card else result


def refuse_what_cuda_would(name, args, given):
    if name in ("numpy", "__array__") and on_card(args[0]):
        raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
    if name == "pin_memory" and on_card(args[0]):
        raise RuntimeError("cannot pin a tensor that is on cuda:0")
    strays = [t for t in given if isinstance(t, Tensor) and not on_card(t) and t.dim()]
    if name in ("__getitem__", "__setitem__"):
        if on_card(args[0]):  # then an index may be on the CPU, and so may a value that is copied
            copied = not any(isinstance(i, Tensor | list) for i in tree_leaves(args[1]))
            strays = [t for t in strays if args[2:] and t is args[2] and not copied]
        elif not any(on_card(index) and index.dim() for index in tree_leaves(args[1])):
            strays = []
    if strays and name not in MAY_MIX:
        raise RuntimeError(f"Expected all tensors to be on the same device in {name}")


def in_precision(func, name, args, kwargs):
    """Products of halves are done in float32 and rounded, since most CPUs take ages over them."""

    def cast(dtype, values):
        is_float = lambda x: isinstance(x, Tensor) and x.is_floating_point()  # noqa: E731
        return tree_map(lambda x: x.to(dtype) if is_float(x) else x, values)

    if torch.is_autocast_enabled("cuda") and name in IN_HALF | IN_FULL:
        dtype = torch.get_autocast_dtype("cuda") if name in IN_HALF else torch.float32
        args, kwargs = cast(dtype, (args, kwargs))
    dtypes = {x.dtype for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)} - {torch.bool}
    if name in IN_HALF and len(dtypes) == 1 and (half := dtypes.pop()) in HALVES:
        args, kwargs = cast(torch.float32, (args, kwargs))
        return func(*args, **kwargs).to(half)
    return func(*args, **kwargs)


class PretendCuda(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name in ("to", "cuda", "cpu", "type_as"):
            return moved(args[0], name, args[1:], kwargs)
        if name == "__get__" and on_card(args[0]):
            answers = {"device": CARD, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(func.__self__, "__name__", "")) in answers:
                return answers[attribute]
        given = tree_leaves((args, kwargs))
        reads_card = any(map(on_card, given))
        makes_card = reads_card and (name not in ("tensor", "as_tensor") or on_card(args[0]))
        if kwargs.get("device") is not None and name != "_parse_to":
            makes_card = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = CPU if makes_card else kwargs["device"]
        if reads_card:
            refuse_what_cuda_would(name, args, given)
        if makes_card and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if name == "pin_memory":
            return args[0]
        if not makes_card:
            return func(*args, **kwargs)
        result = in_precision(func, name, args, kwargs)
        if name == "as_tensor" and not reads_card:
            result = result.clone()  # or the original would bear the mark too
        for value in tree_leaves(result):
            if not any(value is old for old in given):
                mark(value)
        return result


def unwatched(module, name):
    """For torch's own loops over many tensors, which sort them by their true device."""
    function = getattr(module := import_module(module), name)

    @wraps(function)
    def run(*args, **kwargs):
        with torch._C.DisableTorchFunction():
            return mark(function(*args, **kwargs))

    setattr(module, name, run)


def without_the_mode(function):
    def run(*args, **kwargs):
        with torch.overrides._pop_mode_temporarily():
            return function(*args, **kwargs)

    return run


def install(capability=T4):
    import_module("torch._dynamo")  # while importing, it would question a real driver
    os.environ.pop("COURSE_DEVICE", None)
    vars(torch.cuda).update(
        is_available=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        get_device_name=lambda *_: "a stand-in",
        get_device_capability=lambda *_: capability,
        is_bf16_supported=lambda including_emulation=True: (
            including_emulation or capability >= A100
        ),
        is_current_stream_capturing=lambda: False,
        get_rng_state=lambda *_: None,
        set_rng_state=lambda *_: None,
        synchronize=lambda *_: None,
        memory_allocated=lambda *_: memory["now"],
        max_memory_allocated=lambda *_: memory["peak"],
        reset_peak_memory_stats=lambda *_: memory.update(peak=memory["now"]),
    )
    profile = torch.autograd.profiler.profile
    torch.autograd.profiler.profile = lambda **options: profile(**options | {"use_device": None})
    average = torch.autograd.profiler_util.FunctionEventAvg
    average.self_device_time_total = property(lambda e: e.self_cpu_time_total, lambda *_: None)
    compile = torch.compile  # it would trace the stand-in too
    torch.compile = lambda *given, **options: without_the_mode(compile(*given, **options))
    unwatched("torch.optim.adam", "adam")
    unwatched("torch.nn.utils", "clip_grad_norm_")
    PretendCuda().__enter__()


if __name__ == "__main__":
    install()
    import_module("tutorial_lib.cli").main()
