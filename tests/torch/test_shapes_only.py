"""``values=False``: the same events and memory with no arithmetic, and no harm to a checkpoint."""

import contextlib
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import caffeviz
import caffeviz.torch


def books(values):
    with caffeviz.torch.install(values=values), caffeviz.record() as trace:
        layers = (
            nn.Embedding(600, 128),
            nn.TransformerEncoderLayer(128, 2, 512, batch_first=True),
            nn.LSTM(128, 8),
        )
        model = nn.Sequential(*layers).cuda()
        optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler(init_scale=1.0)
        tokens = torch.randint(8, (2, 16)).cuda()
        for _ in range(2):
            with torch.autocast("cuda"):
                loss = nn.functional.cross_entropy(model(tokens)[0].flatten(0, 1), tokens.flatten())
            assert torch.isfinite(loss) and (tokens < 8).all()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        work = [(each.name, each.flops) for each in trace.kernels] + [each.nbytes for each in trace.copies]
        return work, torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()


def test_its_books_are_those_of_a_run_with_values():
    assert books(False) == books(True)


def test_a_model_larger_than_this_computer_runs_and_then_runs_out(shapes_only):
    model = nn.Linear(90_000, 90_000, bias=False).cuda()
    with caffeviz.record() as trace:
        loss = model(torch.ones(1, 90_000, device="cuda")).sum()
    assert trace.peak().nbytes == pytest.approx(32.4e9, rel=1e-3)
    assert "values are not real" in trace.summary() and "values='not computed'" in repr(loss)
    with pytest.raises(torch.OutOfMemoryError):
        loss.backward()
    assert "ran out" not in shapes_only.summary(trace)  # That was after the recording.


def test_packed_sequences_keep_their_real_lengths(shapes_only):
    x = torch.ones(3, 2, 4, device="cuda", requires_grad=True)
    packed = nn.utils.rnn.pack_padded_sequence(x, [2, 3], enforce_sorted=False)
    padded, lengths = nn.utils.rnn.pad_packed_sequence(nn.GRU(4, 5).cuda()(packed)[0])
    padded.sum().backward()
    assert padded.shape == (3, 2, 5) and lengths.tolist() == [2, 3] and x.grad.shape == x.shape


def test_a_sparse_gradient_stays_sparse(shapes_only):
    table = nn.Embedding(9, 4, sparse=True).cuda()
    table(torch.arange(3, device="cuda")).sum().backward()
    assert table.weight.grad.is_sparse and table.weight.grad.is_cuda


def test_wrong_shapes_are_still_errors(shapes_only):
    with pytest.raises(RuntimeError):
        torch.ones(3, 4, device="cuda") @ torch.ones(3, 4, device="cuda")


def test_a_size_that_depends_on_values_is_owned_up_to(shapes_only):
    with caffeviz.record() as trace:
        x = torch.randn(100, device="cuda")
        x[x > 0]
    assert "The size of the result of index depends on values" in trace.summary()


@pytest.mark.parametrize(
    "code",
    [
        "torch.save(model.state_dict(), path)",
        "torch.save(model.cpu(), str(path))",
        "torch.save(model, open(path, 'wb'))",
        "torch.save({'weights': model.weight.tolist()}, path)",
        "torch.save(model, path.with_suffix('.new'))",
        "np.savez(path, model.weight.detach().cpu().numpy())",
        "path.with_suffix('.new').touch(); os.replace(path.with_suffix('.new'), path)",
        "path.unlink()",
        "np.memmap(path, mode='r+')",
        "__import__('h5py').File(path, 'w')",
        "model.weight.detach().half().cpu().T.contiguous().numpy()",
        "np.from_dlpack(model.cpu().weight.detach())",
        "torch.jit.script(model).save(str(path))",
        "torch.jit.save(torch.jit.trace(model, model.bias + 1, check_trace=False), path)",
        "__import__('pickle').dumps(model)",
        "__import__('shutil').rmtree(path.parent)",
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_checkpoint_is_never_lost(tmp_path, code):
    if "h5py" in code:
        pytest.importorskip("h5py")
    path = tmp_path / "best.npz"
    torch.save(torch.ones(3), path)
    before = path.read_bytes()
    with caffeviz.torch.install(values=False):
        with pytest.raises(RuntimeError, match="the values are not real"):
            exec(code, {"torch": torch, "np": np, "os": os, "path": path, "model": nn.Linear(2, 2).cuda()})
        assert torch.load(path).tolist() == [1, 1, 1]
        assert nn.Linear(2, 3).cuda()(torch.ones(2).cuda()).detach().cpu().numpy().shape == (3,)
        for _ in range(2):
            (tmp_path / "log.txt").write_text("other files are written as usual", encoding="utf-8")
    assert path.read_bytes() == before
    path.unlink()


@pytest.mark.parametrize("later", [contextlib.nullcontext, caffeviz.torch.install])
@pytest.mark.parametrize(
    "code",
    [
        "torch.save(model.state_dict(), path)",
        "torch.save(model, path)",
        "torch.serialization.save(obj={'epoch': 1, 'weights': [model.weight]}, f=str(path))",
        "torch.save(__import__('copy').deepcopy(model).state_dict(), path)",
        "__import__('pickle').dumps(model)",
    ],
)
def test_a_model_that_outlives_the_card_is_saved_only_once_it_has_real_weights(tmp_path, code, later):
    path, trained = tmp_path / "best.pt", nn.Linear(300, 300)
    with caffeviz.torch.install(values=False):
        model = nn.Linear(300, 300).cuda()
    torch.save(trained.state_dict(), path)
    before, names = path.read_bytes(), {"torch": torch, "model": model, "path": path}
    with later(), pytest.raises(RuntimeError, match="the values are not real"):
        exec(code, names)
    assert path.read_bytes() == before
    model.load_state_dict(torch.load(path))
    assert model.state_dict()["weight"].equal(trained.weight) and not vars(model.weight)
    exec(code, names)


@pytest.mark.parametrize(
    "code",
    [
        "np.savetxt('predictions.csv', values)",
        "np.save('weights', values)",
        "torch.save({'weights': values}, 'weights.pt')",
    ],
)
def test_values_that_came_back_replace_no_file_and_begin_no_checkpoint(tmp_path, monkeypatch, code):
    monkeypatch.chdir(tmp_path)
    for name in ("predictions.csv", "log.txt", "trace.json"):
        Path(name).write_text("an earlier run's", encoding="utf-8")
    with caffeviz.torch.install(values=False):
        Path("log.txt").write_text("begun", encoding="utf-8")
        np.save("data", np.ones(2))
        assert pickle.loads(pickle.dumps(torch.ones(2))).tolist() == [1, 1]
        with caffeviz.record() as trace:
            values = torch.randn(3, device="cuda").cpu().numpy()
        with pytest.raises(RuntimeError, match="the values are not real"):
            exec(code, {"torch": torch, "np": np, "values": values})
        Path("log.txt").write_text("ended", encoding="utf-8")
        trace.save("trace.json")
    assert Path("predictions.csv").read_text(encoding="utf-8") == "an earlier run's"
    assert sorted(os.listdir()) == ["data.npy", "log.txt", "predictions.csv", "trace.json"]


def test_a_distribution_takes_values_that_are_not_real(shapes_only):
    x = torch.randn(4, 3, device="cuda")
    assert torch.distributions.Categorical(x.softmax(1)).sample().shape == (4,)
    assert torch.distributions.Normal(x, x.exp()).log_prob(x).shape == (4, 3)
