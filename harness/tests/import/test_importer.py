"""What the Python side refuses, and its random draws. One process runs them all, which is quick."""

import tempfile
import unittest
from pathlib import Path

import torch
from importer.refusal import Refusal
from importer.rules.draws import FORMULAS
from importer.session import imported

MODELS = Path(__file__).with_name("models.py")

# The start of the model's line in models.py is its name, unless the fourth item gives another.
REFUSED = {
    "contrastive": ("mixes the samples", "aten.matmul", "1"),
    "mixup": ("mixes the samples", "aten.flip", "1"),
    "softmax_over_batch": ("mixes the samples", "aten.softmax", "1"),
    "view_for_transpose": ("mixes the samples", "aten.view", "1"),
    "position": ("position in the batch", "aten.arange", "1"),
    "branch_on_data": ("depends on the values", None, "1"),
    "branch_on_size": ("depends on the size of the batch", None, None),
    "size_from_data": ("depends on the values", "aten.index", "1"),
    "fixed_size": ("one size of batch", "view", "1"),
    "unknown_operator": ("not supported", "aten.lgamma", "1"),
    "half_precision": ("half precision", "aten.to", "1"),
    "custom_backward": ("backward of its own", "Reverse", "1", "@staticmethod"),
    "gradient_hook": ("hook on a gradient", "register_hook", "1", "x.register_hook"),
    "step_hook": ("hook on a gradient", "AddmmBackward0", "1.linear", None),
    "late_hook": ("`1.linear.weight` has a hook", None, None, None),
    "first_call": ("forward changes `1.linear.bias`", None, "1.linear", None),
    "merges_in_eval": ("`eval()` changes `1.weight`", None, None, None),
    "shared_memory": ("shares its memory", None, None, None),
    "kept_view": ("shares its memory", None, None, None),
    "own_seed": ("a seed of its own", "aten.rand", "1", "return x . torch.rand"),
    "own_generator": ("`Generator` of its own", None, None, None),
    "ghost_batches": ("depends on the size of the batch", "aten.split", "1"),
    "python_counter": ("`calls` changes with each call", None, "1", None),
    "python_list": ("give a different output", None, None, None),
    "python_random": ("Python's or NumPy's generator", None, None, None),
    "one_sample_kept": ("mixes the samples", "aten.select", "1"),
    "unsaved_state": ("`1.unsaved`, which is not in the `state_dict()`", None, "1", None),
    "not_a_number": ("is NaN", None, None, None),
    "broken": ("AttributeError", None, "1"),
    "no_batch": ("must return `(module, batch)`", None, None, None),
    "uneven_batch": ("`input1` is [3, 2], `input2` is [4, 2]", None, None, None),
    "in_half": ("module.float()", None, None, None),
    "missing": ("has no function `missing`", None, None, None),
}


class Importer(unittest.TestCase):
    def test_a_refusal_names_the_operator_the_module_and_the_line(self):
        lines = MODELS.read_text().splitlines()
        for name, (words, operator, module, *start) in REFUSED.items():
            with self.subTest(name), tempfile.TemporaryDirectory() as folder:
                with self.assertRaises(Refusal) as caught:
                    imported(f"{MODELS}:{name}", Path(folder))
                refusal = caught.exception
                self.assertIn(words, refusal.reason)
                self.assertEqual((refusal.operator, refusal.module), (operator, module))
                if start != [None]:
                    file, _, line = refusal.line.rpartition(":")
                    self.assertEqual(Path(file), MODELS)
                    self.assertRegex(lines[int(line) - 1].strip(), f"^{(*start, name)[0]}")

    def test_a_remainder_of_computed_integers_gets_a_warning(self):
        with tempfile.TemporaryDirectory() as folder:
            [note] = imported(f"{MODELS}:hashed", Path(folder))["notes"]
        self.assertIn("2²⁴", note)

    def test_the_formulas_give_the_distributions_of_pytorch(self):
        """The check gives the module these formulas, so it cannot find a wrong one."""
        torch.manual_seed(0)
        x = torch.empty(100_000)
        for name, given, expected in [
            ("randint", {"low": -2, "high": 5}, torch.randint(-2, 5, x.shape)),
            ("bernoulli", {"self": x, "p": 0.2}, x.clone().bernoulli_(0.2)),
            ("uniform", {"from": 2, "to": 5}, x.clone().uniform_(2, 5)),
            ("normal", {"mean": 1, "std": 2}, x.clone().normal_(1, 2)),
            ("exponential", {"lambd": 2}, x.clone().exponential_(2)),
        ]:
            kind, formula = FORMULAS[name]
            ours = formula(torch.randn_like(x) if kind == "normal" else torch.rand_like(x), given)
            gap = (ours.float().sort()[0] - expected.float().sort()[0]).abs().mean()
            self.assertLess(gap, 0.03, name)


if __name__ == "__main__":
    unittest.main()
