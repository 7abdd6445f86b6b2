"""Reading the script's variables leaves no trace. This needs no PyTorch."""

import pathlib
import sys
import unittest
import weakref

from replicheck_probe import frames


class Tensor:
    pass


def read_caller():
    return sorted(frames.variables(sys._getframe(1)))


class Frames(unittest.TestCase):
    def test_a_deleted_variable_is_freed(self):
        tensor = Tensor()
        alive = weakref.ref(tensor)
        self.assertEqual(read_caller(), ["alive", "self", "tensor"])
        del tensor
        self.assertIsNone(alive())

    def test_a_replaced_variable_of_a_closure_or_generator_is_freed(self):
        def batches():
            batch = Tensor()
            yield weakref.ref(batch), lambda: batch
            batch = None
            yield

        generator = batches()
        alive, _ = next(generator)
        self.assertIn("batch", frames.variables(generator.gi_frame))
        next(generator)
        self.assertIsNone(alive())

    def test_the_scripts_own_locals_stay_as_they_were(self):
        def train(rate):
            epochs = 3
            config = locals()
            model = Tensor()
            self.assertIn("model", read_caller())
            return config

        self.assertEqual(train(0.1), {"rate": 0.1, "epochs": 3, "self": self})

    def test_an_assignment_changes_one_variable_and_keeps_none_alive(self):
        rate, tensor = 1, Tensor()
        alive = weakref.ref(tensor)
        frames.assign(sys._getframe(), "rate", 2)
        self.assertEqual((rate, alive()), (2, tensor))
        del tensor
        self.assertIsNone(alive())

    def test_the_variables_of_a_module_stay(self):
        scope = {"read_caller": read_caller}
        exec("rate = 1; read_caller(); rate += 1", scope)
        self.assertEqual(scope["rate"], 2)

    def test_every_module_compiles_and_only_this_one_reads_frames(self):
        for path in pathlib.Path(frames.__file__).parent.rglob("*.py"):
            text = path.read_text(encoding="utf-8")
            compile(text, str(path), "exec")
            self.assertEqual(".f_locals" in text, path.name == "frames.py", path)


if __name__ == "__main__":
    unittest.main()
