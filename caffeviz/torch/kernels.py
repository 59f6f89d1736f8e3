"""The mode that sees each operation below autograd. It runs it on the CPU, and books it as a card would run it."""

from __future__ import annotations

import math
from typing import Any

import torch

from caffeviz.analysis.kept_graphs import KEEPS_GRAPH
from caffeviz.torch import context, private, refusals, shapes
from caffeviz.torch.context import NO_CALL, this_thread
from caffeviz.torch.device import Device
from caffeviz.torch.memory import (
    Memory,
    Region,
    is_on_device,
    map_tensors,
    memory_of,
    region,
    storage_of,
    tensors_in,
)
from caffeviz.torch.operations import Operation, is_mask, operation_of, product_dtype
from caffeviz.trace.buffers import Role

HALVES = (torch.float16, torch.bfloat16)
_MAKE_STATE = ("zeros_like", "full_like")
_MAYBE_HUGE = 1 << 28  # Values.


class Kernels(private.DispatchMode):
    def __init__(self, device: Device) -> None:
        super().__init__()
        self.device = device

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is compiled while the card is installed, and the guard slows each operation.

    def __torch_dispatch__(self, function: Any, classes: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not self.device.installed:
            if self.device.is_forked:
                refusals.check_none_inherited(tensors_in(args))
            return function(*args, **kwargs)
        if any(each.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for each in classes):
            return NotImplemented  # A tensor subclass goes first, and its operations on plain ones come here.
        if (operation := operation_of(function)).is_bookkeeping:
            return function(*args, **kwargs)
        with private.no_function_modes():
            if operation.is_composite:  # Autograd takes these apart, but inference mode skips autograd.
                with self:
                    return private.call_parts(function, args, kwargs)
            if operation.is_view:
                return _view(self.device, operation, args, kwargs)
            return _Launch(self.device, operation, args, kwargs).run()


def _view(device: Device, operation: Operation, args: Any, kwargs: dict[str, Any]) -> Any:
    result = operation.function(*args, **kwargs)
    if operation.name == "detach":
        _name_gradient(device, [result])
    elif args[0].layout != torch.strided and is_on_device(args[0]):  # A sparse tensor's indices.
        for tensor in tensors_in((result,)):
            device.place(tensor, operation.name)
    return result


def _name_gradient(device: Device, tensors: list[torch.Tensor]) -> None:
    """What the node that fills ``.grad`` hands on is that gradient."""
    node = private.running_node()
    if type(node) is not private.AccumulateGrad or this_thread.call is not NO_CALL:
        return
    if (owner := memory_of(node.variable)) and owner.on_device:
        device.graphs.end_round()
        for tensor in tensors:
            device.describe(tensor, f"{owner.name}.grad", "gradient")


def in_float32(function: Any, args: Any, kwargs: dict[str, Any], dtype: torch.dtype) -> Any:
    """Cards sum half-precision products in float32. So do we, as many CPUs are very slow in half precision."""
    wide = map_tensors(lambda tensor: tensor.float() if tensor.dtype == dtype else tensor, (args, kwargs))
    return map_tensors(lambda tensor: tensor.to(dtype), function(*wide[0], **wide[1]))


class _Launch:
    """One operation that is no view."""

    def __init__(self, device: Device, operation: Operation, args: Any, kwargs: dict[str, Any]) -> None:
        self.device, self.operation, self.args, self.kwargs = device, operation, args, kwargs
        self.call = this_thread.call
        self.inputs = tensors_in((*args, *kwargs.values()))
        self.memories = [memory_of(tensor) for tensor in self.inputs]
        self.sides = [memory is not None and memory.on_device for memory in self.memories]
        self.written = operation.written(args, kwargs)

    def run(self) -> Any:
        name, sides = self.operation.name, self.sides
        on_device = this_thread.last_on_device = self._goes_to_device()
        if name == "_to_copy" and on_device != sides[0]:
            return self._move(on_device)
        if name == "copy_" and sides[0] != sides[1]:
            result = self._compute(sides[0])
            non_blocking = self.args[2] if len(self.args) > 2 else self.kwargs.get("non_blocking")
            self.device.cross(self.args[1], self.args[0], self._cause(), not non_blocking)
            return result
        if name == "_foreach_copy_" and any(sides) and not all(sides):
            for pair in zip(*self.args[:2], strict=True):
                copy = operation_of(torch.ops.aten.copy_.default)
                _Launch(self.device, copy, (*pair, *self.args[2:]), self.kwargs).run()
            return None
        if not on_device:
            if any(self.memories) and self.operation.reads_inputs:
                self.device.host_code(self.inputs, self.written)
            return self._compute(False)
        if self.call.mixed and not all(sides) and self.operation.reads_inputs:
            refusals.check_sides(self.operation, self.args, self.kwargs)
        refusals.check_types(self.operation, self.args)
        result = self._compute(True)
        if name == "_local_scalar_dense":
            self.device.fetch(self.args[0], self._cause())
        else:
            self._book(result)
        return result

    def _goes_to_device(self) -> bool:
        if self.operation.takes_device and self.call.to_device is not None:
            return self.call.to_device
        if self.inputs:
            return any(self.sides)
        if self.call is NO_CALL and private.running_node():  # A backward formula makes a tensor.
            return this_thread.last_on_device
        return self.call.on_device

    def _cause(self) -> str:
        """The call as the user knows it: ``float(x)`` is "float", and ``x[0] = 1`` is "setitem"."""
        name = self.call.name.strip("_")
        if self.operation.name == "_local_scalar_dense":  # In x[i] = 1, the number that is fetched is i.
            return {"": "item", "setitem": "getitem"}.get(name, name)
        return "store" if name == "setitem" and not self.sides[0] else name or self.operation.name

    def _compute(self, on_device: bool) -> Any:
        device, operation, args, kwargs = self.device, self.operation, self.args, self.kwargs
        self.real = True
        if not device.values:
            result, self.real = shapes.run(operation, args, kwargs, self.inputs, on_device)
            if not self.real:
                self._mark_unreal(result, on_device)
            return result
        if not on_device:
            return private.call_kernel(operation.function, args, kwargs, self.inputs)
        self._check_room()
        dtype = args[0].dtype if operation.is_widened else None
        if dtype in HALVES and all(tensor.dtype == dtype for tensor in self.inputs):
            return in_float32(operation.function, args, kwargs, args[0].dtype)
        try:
            return private.call_kernel(operation.function, args, kwargs, self.inputs)
        except NotImplementedError as error:
            if "'CPU' backend" not in str(error):
                raise
            raise refusals.not_modelled(
                f"custom kernels: {operation.function} has none for the CPU"
            ) from None

    def _mark_unreal(self, result: Any, on_device: bool) -> None:
        for tensor in self.written if on_device else self.written + tensors_in((result,)):
            self._set_unreal(self.device.host_memory(storage_of(tensor)))
        if self.operation.needs_values(self.args, self.kwargs) and tensors_in((result,)):
            self.device.note(
                f"The size of the result of {self.operation.name} depends on values, so it is wrong."
            )

    def _set_unreal(self, memory: Memory) -> None:
        sources = self.memories[len(self.written) :] if self.operation.overwrites else self.memories
        memory.real = False
        memory.from_weights = bool(sources) and all(each and each.holds_weights for each in sources)

    def _check_room(self) -> None:
        """A result that is too large for the card must fail before this computer tries to hold it."""
        if self.written or self.operation.name.startswith("_foreach"):
            return
        sizes = {tensor.size() for tensor in self.inputs if not tensor.is_nested}
        if not (self.operation.takes_size or math.prod(sorted(map(math.prod, sizes))[-2:]) > _MAYBE_HUGE):
            return
        try:
            prediction = shapes.predict_operation(self.operation, self.args, self.kwargs, self.inputs)
        except Exception:
            return  # The operation itself says best what is wrong with its arguments.
        for outline in shapes.outlines_in(prediction):
            if outline.nbytes > self.device.capacity - self.device.collect().total("allocated_bytes").current:
                self.device.allocate(outline.nbytes)

    def _place(self, tensor: torch.Tensor, name: str, role: Role) -> Region | None:
        memory = self.device.place(tensor, name, role)
        if memory is None:
            return None
        if not self.real:
            self._set_unreal(memory)
        return region(tensor, memory)

    def _move(self, to_device: bool) -> torch.Tensor:
        source, origin, result = self.args[0], self.memories[0], self._compute(to_device)
        name = origin.name if origin else ""
        if to_device:
            self._place(result, name or context.in_layer("upload"), "other")
        else:
            memory = self.device.host_memory(storage_of(result))
            memory.name, memory.pinned = context.in_layer(name), self.call.non_blocking
        self.device.cross(source, result, self._cause(), not self.call.non_blocking)
        return result

    def _book(self, result: Any) -> None:
        device, operation, layer = self.device, self.operation, this_thread.layer
        outputs = list({id(each): each for each in self.written + tensors_in((result,))}.values())
        if operation.name == "_pack_padded_sequence":
            outputs = outputs[:1]  # The batch sizes stay on the host.
        used = [
            each for each in zip(self.inputs, self.memories, strict=True) if each[1] and each[1].on_device
        ]
        is_forward = layer or (
            not private.running_node() and any(memory and memory.role == "activation" for _, memory in used)
        )
        name = context.in_layer(operation.name)
        role: Role = "activation" if is_forward else "other"
        if operation.name in _MAKE_STATE and not layer and context.stepping() and not private.running_node():
            role = "optimizer"  # Known at once, since the step may run out of memory before it ends.
        writes = [place for tensor in outputs if (place := self._place(tensor, name, role))]
        _name_gradient(device, outputs)
        if not operation.launches:
            return
        if operation.overwrites:
            used = used[len(self.written) :]
        reads = (
            [region(tensor, memory) for tensor, memory in used if memory] if operation.reads_inputs else []
        )
        if operation.gathers and reads and writes:  # It reads no more of its first argument than it picks.
            reads[0] = (*reads[0][:3], min(reads[0][3], writes[0][3]))
        self._launch(reads, writes, result)

    def _launch(self, reads: list[Region], writes: list[Region], result: Any) -> None:
        operation, args = self.operation, self.args
        blocking = self._prepare_indices() if operation.indexes else operation.waits(args, self.kwargs)
        if not (blocking or any(each[3] for each in writes)):
            return
        flops, dtype = operation.flops(args, self.kwargs, result), "float32"
        if flops:
            dtype = product_dtype(self.inputs[0].dtype, "conv" if "conv" in operation.name else "")
        name = operation.name + KEEPS_GRAPH if self.call.keeps_graph and not blocking else operation.name
        self.device.kernel(name, reads, writes, flops, dtype, blocking)

    def _prepare_indices(self) -> bool:
        """Upload the indices that are on the host, and say whether a mask makes the host wait for its count."""
        indices = tensors_in(self.args[1])
        value = self.args[2] if self.operation.name != "index" else None
        is_fill = value is not None and value.numel() == 1 and not is_on_device(value)
        for index in indices:
            if not is_on_device(index):
                staged = index.nonzero() if is_mask(index) else torch.empty_like(index)
                if there := self._place(staged, "indices", "other"):
                    if is_mask(index):  # The host counts it, and torch does not wait for the upload.
                        self.device.pass_through(there, True, "host_mask", blocking=False)
                    else:
                        self.device.cross(index, staged, "host_indices", True)
        if is_fill and len(indices) == 1 and is_mask(indices[0]):
            return False  # x[mask] = 0 is a masked_fill_.
        if is_fill and value is not None and self._place(staged := torch.empty_like(value), "value", "other"):
            self.device.cross(value, staged, "setitem", True)
        return any(is_mask(index) and is_on_device(index) for index in indices)
