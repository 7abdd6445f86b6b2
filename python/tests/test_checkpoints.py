"""`diff`, `inspect` and `assert_same`, and the reports that they return."""

import copy
import html
import pickle
import subprocess
import sys
import tempfile

import pytest

import replicheck


def write(path, **values):
    path.write_bytes(pickle.dumps(values))
    return path


def trained(torch, steps=2):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        model(torch.randn(8, 3)).square().mul(torch.randn(8, 4)).sum().backward()
        optimizer.step()
    return model, optimizer


def test_files_give_a_typed_report(folder):
    write(folder / "-a", epoch=1, lr=0.1)
    write(folder / "b c", epoch=1, lr=0.5)
    report = replicheck.diff("-a", folder / "b c")
    (finding,) = report.findings
    assert (report.passed, report.exit_status, finding.verdict) == (False, 1, "different")
    assert [(one.name, one.gap, one.largest) for one in finding.tensors] == [("lr", "values", 0.4)]
    assert report.causes == finding.causes == [one.cause for one in finding.evidence] != []
    assert finding.first.tensor == "lr"
    assert str(report).startswith("different: -a with ") and report.data["compared"] == 2

    assert replicheck.diff("-a", "b c", except_="lr").passed
    assert replicheck.diff("-a", "b c", only=["epoch"]).passed
    assert not replicheck.diff("-a", "b c", atol=0).passed


def test_a_report_cannot_be_mistaken_for_its_verdict():
    with pytest.raises(TypeError, match="passed"):
        assert replicheck.diff({"a": 1}, {"a": 2})


def test_bad_input_raises(folder):
    write(folder / "a", epoch=1)
    with pytest.raises(replicheck.Error, match="absent") as raised:
        replicheck.diff("a", "absent")
    assert raised.value.exit_status == 2
    with pytest.raises(replicheck.Error, match="no-such-cause"):
        replicheck.inspect("a", allow="no-such-cause")


def test_a_notebook_gets_the_page_in_a_frame_where_names_stay_text():
    name = '"></iframe><script>alert(1)</script>'
    report = replicheck.diff({name: 1.0}, {name: 2.0})
    start, page, end = report._repr_html_().rpartition(html.escape(report.html))
    assert start.startswith("<iframe sandbox ") and start.endswith('srcdoc="')
    assert page and end == '"></iframe>'
    assert "&lt;script&gt;" in report.html and "<script" not in report.html


def test_live_objects_leave_no_file(folder, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    replicheck.assert_same({"a": 1}, {"a": 1})
    with pytest.raises(Exception, match="lambda"):
        replicheck.assert_same({"a": 1}, {"a": lambda: 1})
    assert not list(folder.iterdir())


def test_arrays_need_no_pytorch():
    pytest.importorskip("numpy")
    code = """if True:
        import sys, numpy, replicheck
        a = {"w": numpy.arange(6.0).reshape(2, 3)}
        assert replicheck.diff(a, {"w": a["w"].copy(order="F")}).passed
        assert replicheck.diff(a, {"w": a["w"].T}).causes == ["transposed"]
        assert "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_module_is_its_state_dict_and_its_file(torch):
    model, optimizer = trained(torch)
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "last.pt")
    replicheck.assert_same(model, copy.deepcopy(model.state_dict()))
    replicheck.assert_same(torch.nn.DataParallel(model), "last.pt")
    replicheck.assert_same({"model": model, "optimizer": optimizer}, "last.pt")
    replicheck.assert_same((model, optimizer), trained(torch))

    with torch.no_grad():
        model[0].weight[1, 2] = model[0].weight[1, 2].nextafter(torch.tensor(9.0))
    with pytest.raises(AssertionError, match=r"0\.weight"):
        replicheck.assert_same(model, "last.pt")
    replicheck.assert_same(model, "last.pt", rtol=1e-5)


def test_faults_of_live_objects_are_named(torch):
    (model, optimizer), (other, _) = trained(torch), trained(torch)
    fresh = torch.optim.Adam(other.parameters())
    a, b = {"model": model, "optimizer": optimizer}, {"model": other, "optimizer": fresh}
    assert replicheck.diff(a, b).causes == ["optimizer-not-restored"]
    assert not replicheck.diff(optimizer, fresh).passed

    other[1].reset_running_stats()
    report = replicheck.diff(model, other)
    assert report.causes == ["statistics-not-restored"]
    assert str(report).startswith("different: a with b")
    replicheck.assert_same(model, other, allow="statistics-not-restored")

    assert replicheck.inspect(model).passed
    model[1].running_var[0] = float("nan")
    assert replicheck.inspect(model).causes == ["non-finite"]


def test_what_holds_no_values_does_not_pass(torch):
    meta = torch.nn.Linear(2, 2, device="meta")
    for empty in meta, torch.nn.ReLU(), {}:
        with pytest.raises((AssertionError, replicheck.Error)):
            replicheck.assert_same(empty, empty)
    with pytest.raises(TypeError, match="None"):
        replicheck.assert_same(None, None)
    with pytest.raises(TypeError, match="iterator"):
        replicheck.assert_same(meta.parameters(), meta.parameters())
