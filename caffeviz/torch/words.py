"""What findings and the player say of PyTorch code. ``caffeviz/trace/words.py`` explains the keys."""

RAN_OUT = "The card ran out of memory."
EARLY_READ = (
    "this tensor is the target of a non_blocking download that nothing has waited for, so a real card may give "
    "its old contents. Call torch.cuda.synchronize() first"
)

_NUMBER = (
    "If the loop does not need the number itself, keep it on the device, as in total += loss.detach() or "
    "losses.append(loss.detach()), and read it after the loop or only when you log"
)
_BRANCH = (
    "If both branches can be computed, choose on the device: torch.where(condition, a, b). "
    "If the test only ends the loop, make it every so many rounds"
)
_MASK = (
    "A boolean mask gives a size that the host must fetch. If a fixed shape will do, use torch.where(mask, x, 0): "
    "x[mask].mean() is torch.where(mask, x, 0).sum() / mask.sum()"
)
_MASKED_WRITE = (
    "If the mask has the shape of x, use x.masked_scatter_(mask, values). "
    "Or compute a value for every place, and use x = torch.where(mask, values, x)"
)
_LIST = (
    "If the values are the same in every round, make the tensor once, before the loop. If not, use "
    "torch.tensor(values, pin_memory=True).to(device, non_blocking=True)"
)
_DOWNLOAD = (
    "If the loop does not need the values, keep them on the device, as in results.append(x.detach()), "
    "and call torch.stack(results).cpu() after it"
)

_SUBJECTS = {
    "item": ".item()",
    "tolist": ".tolist()",
    "bool": "Using a tensor as a condition",
    "format": "Formatting a tensor",
    "print": "Printing a tensor",
    "index": "Indexing with a boolean mask",
    **dict.fromkeys(("index_put", "index_put_", "_index_put_impl_"), "Assigning through a boolean mask"),
    **dict.fromkeys(
        ("tensor", "as_tensor", "asarray", "new_tensor"), "Making a device tensor from host data"
    ),
    "host_indices": "Indexing with a list or a host tensor",
    "setitem": "Assigning a host value",
    "store": "Assigning to a host tensor",
    "getitem": "Indexing with a single number that is on the device",
    "int": "Using a tensor as an integer",
    **dict.fromkeys(("_unique2", "unique_dim"), "unique()"),
    "_linalg_check_errors": "Checking a solver's result",
    "upload": "This upload",
    "pinned_upload": "This upload of a pinned tensor",
    "download": "This download",
}

WORDS = {
    **{f"subject.hidden_wait.{cause}": subject for cause, subject in _SUBJECTS.items()},
    "advice.hidden_wait": "If the loop can do without this result, ask for it after the loop",
    **{f"advice.hidden_wait.{cause}": _NUMBER for cause in ("item", "float", "int", "format")},
    **{f"advice.hidden_wait.{cause}": _BRANCH for cause in ("bool", "is_nonzero", "equal", "allclose")},
    **{f"advice.hidden_wait.{cause}": _MASK for cause in ("index", "masked_select", "nonzero")},
    **{
        f"advice.hidden_wait.{cause}": _MASKED_WRITE
        for cause in ("index_put", "index_put_", "_index_put_impl_")
    },
    **{f"advice.hidden_wait.{cause}": _LIST for cause in ("tensor", "as_tensor", "asarray", "new_tensor")},
    **{f"advice.hidden_wait.{cause}": _DOWNLOAD for cause in ("download", "store", "tolist", "numpy")},
    "advice.hidden_wait.print": "Print only every so many rounds, as under if step % 100 == 0",
    "advice.hidden_wait.host_indices": (
        "The indices are on the host. Use a slice, or make them on the device, as torch.arange(n, device=device) "
        "and torch.randint(..., device=device) do, or upload them once, before the loop"
    ),
    "advice.hidden_wait.setitem": (
        "If the value is a Python number, x[i].fill_(value) or x.index_fill_(0, indices, value) writes it "
        "without a copy"
    ),
    "advice.hidden_wait.getitem": (
        "If the loop goes through a tensor of indices, call its .tolist() once, before the loop. "
        "To pick one row, x.index_select(0, i.view(1))[0] does not wait"
    ),
    "advice.hidden_wait.normal": "It checks std. Write mean + std * torch.randn_like(std)",
    **{
        f"advice.hidden_wait.{cause}": "It fetches the value to fill with. Use torch.where(mask, value, x)"
        for cause in ("masked_fill", "masked_fill_")
    },
    "advice.hidden_wait.one_hot": "Give one_hot its num_classes",
    "advice.hidden_wait.repeat_interleave": "If you know the size of the result, give it as output_size",
    "advice.hidden_wait.pinned_upload": "The tensor is pinned already, so add non_blocking=True to this call",
    "advice.hidden_wait.upload": (
        "If this is a batch, give its DataLoader pin_memory=True, and add non_blocking=True to this call. "
        "If it is the same in every round, upload it once, before the loop"
    ),
    "advice.hidden_wait.library": "That is not your code. See whether the library has a setting that turns it off",
    "advice.hidden_wait.library.GradScaler": (
        "It asks whether a gradient overflowed. An optimiser made with fused=True checks that on the device"
    ),
    **{
        f"advice.hidden_wait.library.Trainer.{loop}.bool": (
            "If this is its test of each loss for NaN, give TrainingArguments logging_nan_inf_filter=False"
        )
        for loop in ("_run_epoch", "_inner_training_loop")
    },
    "advice.hidden_wait.library._detect_is_causal_mask": (
        "It compares your mask with a causal one. If yours is causal, pass is_causal=True (tgt_is_causal for a decoder)"
    ),
    **{
        f"advice.hidden_wait.library._{form}_tensor_adam": (
            'If you loaded the optimiser\'s state with map_location="cuda", its step counts are on the device. '
            'Load it with map_location="cpu"'
        )
        for form in ("single", "multi")
    },
    "advice.hidden_wait.library._prepare_pytorch": "TensorBoard needs the value. Log only every so many rounds",
    "advice.hidden_wait.library.pad_packed_sequence": (
        "It fetches the order of the sequences. Sort the batch by length, and pack it with enforce_sorted=True"
    ),
    "advice.hidden_wait.library.Distribution": "It checks its arguments. Make it with validate_args=False",
    "advice.pageable_copy": (
        "non_blocking=True needs pinned memory. If this is a batch, give its DataLoader pin_memory=True; "
        "otherwise pin the host tensor once, with x = x.pin_memory(), and reuse it"
    ),
    "advice.stream_race.host": "Call torch.cuda.synchronize() first, or drop non_blocking=True on line $line",
    "advice.stream_race.stream": (
        "Have this stream wait for the other one first: torch.cuda.current_stream().wait_stream(other), "
        "where other is the stream of line $line"
    ),
    "advice.growing_memory": (
        "A kept tensor keeps the graph behind it. If you keep a loss or an output, as in total += loss, "
        "write total += loss.detach(); if no backward pass follows, run the loop under torch.no_grad()"
    ),
    "subject.kept_graph": (
        "This line's result is kept with the autograd graph of every round, so the host's memory grows, "
        "even where backward() has freed the graph's tensors on the device"
    ),
    "advice.kept_graph": "Keep the value alone, as in total += loss.detach() or losses.append(loss.detach())",
    "caption.copy.host_indices": "The indices are on the host, so $size of them go to the device first.",
    **{
        f"caption.copy.{cause}": "Python needs the value itself."
        for cause in ("item", "float", "int", "bool", "format", "print", "tolist")
    },
    "caption.kernel.index": "Picks values by index. With a boolean mask, the host waits to learn how many.",
    "caption.kernel.attention": "One kernel, which never holds the whole matrix of scores.",
    "caption.kernel._to_copy": "A copy in another type or layout, as autocast and .to(dtype) make.",
    "native.copy.h2d.blocking": "cudaMemcpyAsync (HostToDevice), then cudaStreamSynchronize",
    "native.copy.d2h.blocking": "cudaMemcpyAsync (DeviceToHost), then cudaStreamSynchronize",
    "native.copy.h2d.async": "cudaMemcpyAsync (HostToDevice)",
    "native.copy.d2h.async": "cudaMemcpyAsync (DeviceToHost)",
    "native.copy.d2d": "cudaMemcpyAsync (DeviceToDevice)",
    "native.kernel": "cudaLaunchKernel",
    **{f"native.kernel.{name}": "a cuBLAS gemm" for name in ("mm", "addmm", "bmm", "baddbmm")},
    **{f"native.kernel.{name}": "cuDNN" for name in ("convolution", "convolution_backward", "lstm", "gru")},
    "title.mark": "event.record()",
    "title.wait": "stream.wait_event()",
    "title.synchronize.device": "torch.cuda.synchronize()",
    "title.synchronize.stream": "stream.synchronize()",
    "title.synchronize.event": "event.synchronize()",
}
