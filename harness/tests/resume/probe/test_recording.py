"""What the probe records, and what it must not do to a run. A GPU is imitated with mocks."""

import contextlib
import dataclasses
import functools
import gc
import json
import os
import pathlib
import sys
import tempfile
import unittest
import weakref
from unittest import mock

import torch
from replicheck_probe import hooks, journal, reads, values, watched
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader, TensorDataset

with tempfile.TemporaryDirectory() as unused:
    FIELDS = dataclasses.fields(journal.Plan)
    PLAN = {field.name: [] if field.type.startswith("list") else None for field in FIELDS}
    PLAN.update(checkpoint=f"{unused}/none", store=unused)
    pathlib.Path(unused, "plan.json").write_text(json.dumps(PLAN))
    HOOKS = hooks.install(unused)


def record(train):
    """The events of a call, by kind."""
    gc.collect()
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "plan.json").write_text(json.dumps(PLAN))
        HOOKS.folder = folder
        HOOKS.reset()
        torch.manual_seed(0)
        train()
        HOOKS.finish()
        texts = [path.read_text() for path in pathlib.Path(folder).glob("*.jsonl")]
    events = {}
    for line in "".join(texts).splitlines()[1:]:
        event = json.loads(line)
        events.setdefault(event["event"], []).append(event)
    assert "failure" not in events, events["failure"]
    return events


class Operations(TorchDispatchMode):
    """The probe's operations on tensors: each one's name, and the size of what it allocated."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        frame = sys._getframe()
        while frame and frame.f_code is not hooks.Hooks._notify.__code__:
            # What it does with the copies waits for nothing.
            frame = None if frame.f_code is reads._read.__code__ else frame.f_back
        if frame:
            is_new = isinstance(result, torch.Tensor) and not operation.is_view
            self.seen.append((str(operation), result.numel() if is_new else 0))
        return result


@contextlib.contextmanager
def on_device():
    """All tensors but the states of generators count as a GPU's. It gives the copying function."""

    def is_on_host(tensor):
        return tensor.dtype == torch.uint8 or not tensor.numel()

    with mock.patch.object(reads, "is_on_host", is_on_host):  # noqa: SIM117
        with mock.patch.object(reads, "to_host", side_effect=torch.clone) as to_host:
            yield to_host


def loop(steps, accumulate, scaler, after_step=lambda: None):
    model = nn.Sequential(nn.Linear(4, 300), nn.BatchNorm1d(300), nn.Linear(300, 1))
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    for index, (batch,) in enumerate(DataLoader(torch.randn(steps * accumulate, 1, 3, 4), None)):
        loss = model(batch).square().mean()
        (scaler.scale(loss) if scaler else loss).backward()
        if (index + 1) % accumulate == 0:
            if scaler:
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
            after_step()


def cpu_scaler(kind=None):
    if not hasattr(torch.amp, "GradScaler"):
        raise unittest.SkipTest("this PyTorch scales only on a GPU")
    return (kind or torch.amp.GradScaler)("cpu")


class Device(unittest.TestCase):
    def check_one_read_for_each_pass(self, accumulate=1, scaler=lambda: None):
        """In the long run: some listeners read more in the first passes, and at powers of two."""
        steps, counts = 48 // accumulate, []
        direct = record(lambda: loop(steps, accumulate, scaler()))
        cpu = mock.Mock(side_effect=torch.clone)
        other_copies = mock.patch.object(torch.Tensor, "cpu", lambda tensor: cpu(tensor))
        with on_device() as to_host, other_copies, Operations() as operations:

            def count():
                scalars = [name for name, _ in operations.seen if "_local_scalar_dense" in name]
                counts.append(to_host.call_count + cpu.call_count + len(scalars))
                operations.seen.clear()
                to_host.reset_mock()
                cpu.reset_mock()

            delayed = record(lambda: loop(steps, accumulate, scaler(), count))
        self.assertEqual(counts[-4:], [accumulate] * 4)
        for kind in ("pass", "update"):
            self.assertEqual(delayed[kind], direct[kind])
        counted = [one["steps"] for one in direct["pass"]][::accumulate]
        self.assertEqual(counted, list(range(steps)))

    def test_a_step_waits_once_and_records_the_same(self):
        self.check_one_read_for_each_pass()

    def test_so_does_each_pass_of_an_accumulation(self):
        self.check_one_read_for_each_pass(accumulate=3)

    def test_a_scaler_adds_no_wait(self):
        self.check_one_read_for_each_pass(scaler=cpu_scaler)

    def test_a_last_pass_with_no_step_is_written(self):
        with on_device():
            events = record(lambda: nn.Linear(2, 1)(torch.ones(2)).backward())
        self.assertEqual(len(events["pass"]), 1)

    def test_nothing_is_touched_during_a_capture(self):
        model = nn.Linear(2, 1)
        capturing = {"is_initialized": lambda: True, "is_current_stream_capturing": lambda: True}
        with mock.patch.multiple(torch.cuda, **capturing), Operations() as operations:
            events = record(lambda: model(torch.ones(2)).backward())
        self.assertEqual((events, operations.seen), ({}, []))

    def test_the_generator_of_every_used_gpu_is_watched(self):
        own = [torch.Generator() for _ in range(4)]
        cuda = {"is_initialized": lambda: True, "current_device": lambda: 1}
        used = mock.patch.object(torch._C, "_cuda_hasPrimaryContext", (3).__eq__, create=True)
        with mock.patch.multiple(torch.cuda, default_generators=own, **cuda), used:
            found = watched.global_generators()
        on_gpus = {name: one for name, one in found.items() if name.startswith("cuda")}
        self.assertEqual(on_gpus, {"cuda": own[1], "cuda:3": own[3]})


class Memory(unittest.TestCase):
    def test_a_digest_does_not_depend_on_the_memory_format(self):
        for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.bool):
            for shape in ((2, 3, 2, 2), (8, 16, 9, 7)):
                tensor = torch.randn(shape).mul(3).round().to(dtype)
                other = tensor.contiguous(memory_format=torch.channels_last)
                self.assertEqual(values.digest([other]), values.digest([tensor]))
                self.assertNotEqual(values.digest([other.flip(0)]), values.digest([tensor]))

    def test_no_large_tensor_is_copied(self):
        def train():
            model = nn.Conv2d(64, 64, 3).to(memory_format=torch.channels_last)
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            batch = torch.randn(4, 64, 16, 16).contiguous(memory_format=torch.channels_last)
            model(batch).mean().backward()
            optimizer.step()

        with Operations() as operations:
            record(train)
        self.assertIn(max(size for _, size in operations.seen), range(1, 8192))

    def test_a_deleted_tensor_is_freed(self):
        def train():
            model, batch = nn.Linear(2, 1), torch.ones(2)
            alive = weakref.ref(batch)
            model(batch).backward()
            del batch
            self.assertIsNone(alive())

        self.assertEqual(len(record(train)["pass"]), 1)


class Steps(unittest.TestCase):
    def test_a_single_non_finite_element_is_seen(self):
        def train(value):
            model = nn.Sequential(nn.Linear(2, 300), nn.BatchNorm1d(300))
            for _ in range(3):
                model(torch.randn(4, 2)).sum().backward()
                model[1].running_var[123] = value

        for value, keys in (
            (torch.nan, ["1.running_var"]),
            (-torch.inf, ["1.running_var"]),
            (1, []),
        ):
            signs = record(functools.partial(train, value))["sign"]
            last = [sign for sign in signs if sign["kind"] == "non_finite"][-1]
            self.assertEqual([tensor["key"] for tensor in last["tensors"]], keys)

    def test_a_step_that_a_sharded_scaler_skips_counts(self):
        from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

        def train():
            model, scaler = nn.Linear(2, 1), cpu_scaler(ShardedGradScaler)
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for value in (1, torch.inf, 1):
                optimizer.zero_grad()
                scaler.scale(model(torch.ones(2) * value)).backward()
                scaler.step(optimizer)
                scaler.update()

        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
        self.addCleanup(torch.distributed.destroy_process_group)
        events = record(train)
        self.assertEqual([one["steps"] for one in events["pass"]], [0, 1, 2])
        self.assertEqual(len(events["update"]), 2)

    def test_old_checkpoints_are_not_looked_at_in_every_pass(self):
        def train():
            model = nn.Linear(2, 1)
            for step in range(100):
                torch.save(step, f"{out}/{step % 90}.pt")
                stat.reset_mock()
                model(torch.ones(2)).backward()

        with tempfile.TemporaryDirectory() as out, mock.patch("os.stat", wraps=os.stat) as stat:
            with mock.patch.dict(PLAN, checkpoint=f"{out}/*.pt"):
                events = record(train)
            seen = {call.args[0] for call in stat.call_args_list if out in str(call.args[0])}
        self.assertLess(len(seen), 30)
        written = [[one["path"] for one in event["changed"]] for event in events["files"]]
        self.assertEqual(written, [[f"{out}/{step % 90}.pt"] for step in range(100)])

    def test_a_batch_that_was_fetched_ahead_is_found(self):
        def train():
            model = nn.Linear(2, 1)
            for (batch,) in list(DataLoader(TensorDataset(torch.randn(6, 2)), 2)):
                model(batch).sum().backward()

        samples = [one["fetch"]["first_indices"] for one in record(train)["pass"]]
        self.assertEqual(samples, ["0, 1", "2, 3", "4, 5"])


if __name__ == "__main__":
    unittest.main()
