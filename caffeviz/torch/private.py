"""Every name of torch's that it does not promise to keep. Importing this checks that they are all there."""

from __future__ import annotations

import contextlib
import functools
import importlib
import types
from collections.abc import Callable
from typing import Any

import torch

TRIED = "2.6 to 2.14"


def _find(path: str) -> Any:
    """What a path such as "torch._C:TensorBase.to" names."""
    module, _, names = path.partition(":")
    try:
        return functools.reduce(getattr, names.split("."), importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"caffeviz.torch needs {module}.{names}, which torch {torch.__version__} does not have. "
            f"It works with torch {TRIED}."
        ) from error


def _place(path: str) -> tuple[Any, str]:
    """The owner and the name of something that is replaced while the card is installed."""
    _find(path)
    module, _, names = path.partition(":")
    *owners, name = names.split(".")
    return functools.reduce(getattr, owners, importlib.import_module(module)), name


TensorBase = _find("torch._C:TensorBase")
DispatchMode = _find("torch.utils._python_dispatch:TorchDispatchMode")
no_function_modes = _find("torch._C:DisableTorchFunction")
no_dispatch_modes = _find("torch._C:_DisableTorchDispatch")
parse_to = _find("torch._C:_nn._parse_to")
running_node = _find("torch._C:_current_autograd_node")
next_node_number = _find("torch._C:_autograd._get_sequence_nr")
AccumulateGrad = _find("torch._C:_functions.AccumulateGrad")
in_func_transform = _find("torch._C:_are_functorch_transforms_active")
is_func_wrapper = _find("torch._C:_functorch.is_functorch_wrapped_tensor")
func_unwrapped = _find("torch._C:_functorch.get_unwrapped")
sparse_values = _find("torch._C:TensorBase._values")
tree_flatten = _find("torch.utils._pytree:tree_flatten")
tree_unflatten = _find("torch.utils._pytree:tree_unflatten")
pad_packed_sequence = _find("torch:_pad_packed_sequence")
flop_formulas = _find("torch.utils.flop_counter:flop_registry")

LAZY_INIT = _place("torch.cuda:_lazy_init")
GROUP_BY_DEVICE = _place("torch._C:_group_tensors_by_device_and_dtype")
FIRST_GRADIENTS = _place("torch.autograd:_make_grads")
MODULE_APPLY = _place("torch.nn:Module._apply")
IS_CUDNN_ACCEPTABLE = _place("torch.backends.cudnn:m.is_acceptable")
MEMORY_HISTORY = [_place(f"torch.cuda.memory:{name}") for name in ("_record_memory_history", "_snapshot")]

_DEFAULT_DEVICE = _place("torch.utils._device:CURRENT_DEVICE")
_constructors = _find("torch.utils._device:_device_constructors")
_has_kernel = _find("torch._C:_dispatch_has_kernel_for_dispatch_key")
_COMPOSITE = _find("torch._C:DispatchKey.CompositeImplicitAutograd")
_LAZY_KINDS = [_find(f"torch._C:DispatchKey.{name}") for name in ("Conjugate", "Negative", "ZeroTensor")]
_set_excluded = _find("torch._C:_SetExcludeDispatchKeyGuard")
_is_zeros = _find("torch._C:TensorBase._is_zerotensor")
_call_kernel = "_op_dk"
_find(f"torch:ops.aten.add.Tensor.{_call_kernel}")
_find("torch:ops.aten.add.Tensor._schema")
_FUNCTION_STACK = [
    _find(f"torch.overrides:{name}")
    for name in ("_get_current_function_mode_stack", "_pop_mode", "_push_mode")
]
_DISPATCH_STACK = [
    _find(f"torch.utils._python_dispatch:{name}")
    for name in ("_get_current_dispatch_mode_stack", "_pop_mode", "_push_mode")
]


def load_compiler() -> None:
    """Every optimiser imports this, and it keeps parts of torch.cuda. So it must see the real ones."""
    _find("torch._dynamo:reset")


def uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    """The one inside what ``torch.compile`` returns, or else the module itself."""
    inner: Any = module._modules  # A scripted module's has no ``get``.
    return inner["_orig_mod"] if "_orig_mod" in inner else module  # noqa: SIM401


def untyped(storage: Any) -> torch.UntypedStorage:
    """Without the warning that a TypedStorage's own method gives."""
    return getattr(storage, "_untyped_storage", storage)


def schema(operation: Any) -> Any:
    return operation._schema


def node_number(node: Any) -> int:
    """An autograd node's place among those that its thread has made."""
    return node._sequence_nr()


def default_device(function: Callable[..., Any]) -> torch.device | None:
    """What ``torch.set_default_device`` or ``with torch.device(...)`` would add to a call of this function."""
    device = getattr(*_DEFAULT_DEVICE)
    return device if device is not None and function in _constructors() else None


def is_constructor(function: Callable[..., Any]) -> bool:
    """Whether it makes a tensor on the default device, as ``torch.zeros`` does and ``torch.zeros_like`` does not."""
    return function in _constructors() and not function.__name__.startswith(("sparse", "nested"))


def wrapped_tensor(tensor: Any) -> torch.Tensor:
    """The one that holds the values of a subclass such as a jagged tensor, or else the tensor itself."""
    return (
        getattr(tensor, tensor.__tensor_flatten__()[0][0])
        if hasattr(tensor, "__tensor_flatten__")
        else tensor
    )


def is_composite(operation: Any) -> bool:
    """Whether it has no kernel of its own, and only calls other operations."""
    name = operation.name()
    return _has_kernel(name, _COMPOSITE) and not _has_kernel(name, "CPU")


def call_parts(operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return getattr(operation, _call_kernel)(_COMPOSITE, *args, **kwargs)


def call_kernel(operation: Any, args: Any, kwargs: dict[str, Any], inputs: list[torch.Tensor]) -> Any:
    """Conjugates and autograd's zeros are only flags on a tensor, which torch stops heeding inside a mode."""
    for tensor in inputs:
        if tensor.is_complex() or _is_zeros(tensor):
            with contextlib.ExitStack() as heeding:
                for key in _LAZY_KINDS:
                    heeding.enter_context(_set_excluded(key, False))
                return operation(*args, **kwargs)
    return operation(*args, **kwargs)


def function_modes() -> list[Any]:
    return _FUNCTION_STACK[0]()


def drop_mode(mode: Any) -> None:
    """Take a mode off this thread's stack, whatever has been put on top of it since."""
    stack, pop, push = _DISPATCH_STACK if isinstance(mode, DispatchMode) else _FUNCTION_STACK
    if mode in (modes := stack()):
        above = [pop() for _ in modes[modes.index(mode) + 1 :]]
        mode.__exit__(None, None, None)
        for other in reversed(above):
            push(other)


@functools.cache
def _without_handover(function: Any) -> Any:
    """A copy of one of torch's Python functions that does not ask whether a mode wants the call."""
    names = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")
    scope = function.__globals__ | dict.fromkeys(names, lambda *_: False)
    copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def call_within(mode: Any, function: Any, classes: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run a Python function that torch handed to a mode, so that the mode sees the calls that it makes."""
    if redispatch := getattr(torch.overrides, "redispatch_function", None):
        with mode:
            return redispatch(function, classes, args, kwargs)
    if not any(
        name.startswith("has_torch_function")
        for name in function.__globals__.keys() & function.__code__.co_names
    ):
        return function(*args, **kwargs)  # It hands over in some other way, which would never end.
    with mode:
        return _without_handover(function)(*args, **kwargs)
