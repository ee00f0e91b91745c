import json

import numpy as np
import onnx
import pytest
import runner
from harness import Refused, parse
from onnx import TensorProto, helper, numpy_helper
from onnx_host import COLLECTIVES, Program, emit, run, save

F32 = np.float32


def holding(weight):
    model = parse("g () => (float[2] w) {}", opset=25)
    model.ir_version = 13
    model.graph.initializer.append(weight)
    return model


def slicing(dtype, *indices):
    program = Program()
    program.output("stored", [], dtype, map(len, indices), "w", tensor="w", indices=[list(each) for each in indices])
    return program


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def small(tmp_path):
    return save(holding(numpy_helper.from_array(np.arange(4096, dtype=F32), "w")), tmp_path)


@pytest.mark.parametrize("form", ["typed", "raw", "external"])
@pytest.mark.parametrize(
    "name",
    ["FLOAT", "DOUBLE", "FLOAT16", "BOOL", "INT16", "INT64", "UINT32", "COMPLEX64", "FLOAT8E5M2", "INT4", "UINT2"],
)
def test_weights_are_sliced(tmp_path, name, form):
    number = TensorProto.DataType.Value(name)
    whole = np.random.default_rng(0).integers(4, size=(3, 5, 7)).astype(helper.tensor_dtype_to_np_dtype(number))
    weight = (
        helper.make_tensor("w", number, whole.shape, whole) if form == "typed" else numpy_helper.from_array(whole, "w")
    )
    onnx.save(holding(weight), tmp_path / "model.onnx", save_as_external_data=form == "external", size_threshold=0)
    slices = [
        (range(3), range(5), range(7)),
        ([1], range(5), range(7)),
        ([0, 2], [1, 2, 4], range(7)),
        (range(3), range(5), [0, 1, 2, 5]),
        (range(3), [], range(7)),
    ]
    paths = emit(tmp_path / "model.onnx", [slicing(whole.dtype, *indices) for indices in slices])
    for path, indices in zip(paths, slices, strict=True):
        got = numpy_helper.to_array(onnx.load(path).graph.initializer[0])
        np.testing.assert_array_equal(got, whole[np.ix_(*indices)], strict=True)


def test_strings_are_sliced(tmp_path):
    model = holding(numpy_helper.from_array(np.array([["a", "b"], ["c", "d"]], object), "w"))
    [path] = emit(save(model, tmp_path), [slicing(object, [0, 1], [1])])
    assert run(path, {})[0].tolist() == [["b"], ["d"]]


def test_large_weights_go_to_a_data_file_which_a_later_output_removes(tmp_path):
    whole = np.arange(5000 * 4096, dtype=np.int32).reshape(5000, 4096)
    source = save(holding(numpy_helper.from_array(whole, "w")), tmp_path)
    large, little = slicing(np.int32, range(5000), range(1, 4096)), slicing(np.int32, [7], range(4096))
    paths = emit(source, [large, little])
    np.testing.assert_array_equal(run(paths[0], {})[0], whole[:, 1:])
    assert sorted(contents(tmp_path / "out")) == ["manifest.json", "rank0.onnx", "rank0.onnx.data", "rank1.onnx"]

    (tmp_path / "out/rank9.onnx").write_text("someone else's")
    emit(source, [little])
    assert sorted(contents(tmp_path / "out")) == ["manifest.json", "rank0.onnx", "rank9.onnx"]


def test_a_call_is_copied_with_its_changes(tmp_path):
    model = parse("g (float[n,4] x) => (float[n,4] y) { _0 = Selu<alpha = 3.0, gamma = 5.0>(x)  y = Clip(_0) }")
    model.doc_string = model.graph.node[0].doc_string = "not in the host's schema"
    model.graph.node[0].name = "twice"
    program = Program()
    x = program.input("x", F32, [-1, 2])
    program.add("invoke", [x], F32, [-1, 2], "_0", node=0)
    scaled = program.add("invoke", [x], F32, [-1, 2], node=0, replaced={"gamma": 2.0, "alpha": None})
    top, same = (program.add("constant", [], F32, [], values=["5"]) for _ in range(2))
    program.add("invoke", [x, same], F32, [-1, 2], node=1)
    program.output("invoke", [scaled, -1, top], F32, [-1, 2], "y", node=1)
    program.outputs.append(x)
    [path] = emit(save(model, tmp_path), [program])

    assert [each.tolist() for each in run(path, {"x": F32([[1, 4]])})] == [[[2, 5]], [[1, 4]]]
    written = onnx.load(path)
    assert written.doc_string == written.graph.node[0].doc_string == model.doc_string
    assert [attribute.name for attribute in written.graph.node[1].attribute] == ["gamma"]
    assert len(written.graph.initializer) == 1
    assert written.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "n"


def test_subgraphs_follow_renamed_values_and_keep_external_tensors(tmp_path):
    model = parse("""g (bool c, float[2] x) => (float[2] y) { y = If(c) <
        then_branch = a () => (float[2] _0) { _0 = Add(x, inner) },
        else_branch = b () => (float[2] _1) { _1 = Neg(x) } > }""")
    model.graph.node[0].attribute[0].g.initializer.append(numpy_helper.from_array(F32([10, 20]), "inner"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    program = Program()
    c, x = program.input("c", bool, []), program.input("x", F32, [1])
    program.output("invoke", [c, program.add("concat", [x, x], F32, [2], axis=0)], F32, [2], "y", node=0)
    [path] = emit(tmp_path / "model.onnx", [program])
    assert run(path, {"c": np.array(True), "x": F32([1])})[0].tolist() == [11, 21]


def test_a_sequence_keeps_its_declared_type(tmp_path):
    model = parse("g (seq(float) x) => (seq(float) y) { y = Identity(x) }")
    program = Program()
    program.output("reshape", [program.input("x", None, [])], None, [], "y")
    [path] = emit(save(model, tmp_path), [program])
    assert run(path, {"x": [F32([1])]}) == [[F32([1])]]


@pytest.mark.parametrize(
    ("kind", "fields", "results", "received"),
    [
        ("AllReduce", {"reduction": "max"}, [[[4, 5], [6, 7]]] * 2, 16),
        ("ReduceScatter", {"split_axis": 1, "send": [1, 1]}, [[[4], [8]], [[6], [10]]], 8),
        ("AllGather", {"concat_axis": 1}, [[[0, 1, 4, 5], [2, 3, 6, 7]]] * 2, 16),
        ("AllToAll", {"concat_axis": 1, "send": [1, 1]}, [[[0, 1, 4, 5]], [[2, 3, 6, 7]]], 8),
        ("Exchange", {"send": [2, 2], "receive": [2, 2]}, [[0, 1, 4, 5], [2, 3, 6, 7]], 8),
    ],
)
def test_collectives(tmp_path, kind, fields, results, received):
    shape = [4] if kind == "Exchange" else [2, 2]
    program = Program()
    x = program.input("x", F32, shape)
    program.output("collective", [x], F32, np.shape(results[0]), "y", kind=COLLECTIVES.index(kind), group="a", **fields)
    source = save(parse("g (float[2] x) => (float[2] y) { y = Identity(x) }"), tmp_path)
    models = [onnx.load(path) for path in emit(source, [program] * 4, mesh="a=2,b=2")]
    devices = runner.run(models, [{"x": np.arange(4, dtype=F32).reshape(shape) + rank // 2 * 4} for rank in range(4)])
    assert [device.values["y"].tolist() for device in devices] == [results[0], results[0], results[1], results[1]]
    assert {device.received_bytes for device in devices} == {received}


def test_the_manifest_and_equal_bytes_each_time(small, tmp_path):
    for name in ("one", "two"):
        emit(small, [slicing(F32, [0]), slicing(F32, [1])], tmp_path / name, mesh="z=2,a=1")
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    manifest = json.loads((tmp_path / "one/manifest.json").read_text())
    assert list(manifest.pop("mesh").items()) == [("z", 2), ("a", 1)]
    assert manifest == {
        "axes": ["z", "a"],
        "format": "shardwright.programs",
        "version": 1,
        "programs": ["rank0.onnx", "rank1.onnx"],
        "data": [],
        "inputs": {"x": {"shape": [8, 2], "layout": "[a, _]"}},
        "outputs": {"y": {"shape": [], "layout": "[]"}},
    }


def test_absent_weights_leave_no_folder(tmp_path):
    model = holding(numpy_helper.from_array(F32([1, 2]), "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0, location="absent.bin")
    (tmp_path / "absent.bin").unlink()
    with pytest.raises(Refused, match=r"'w'.*absent\.bin"):
        emit(tmp_path / "model.onnx", [slicing(F32, [0])], tmp_path / "new/out")
    assert not (tmp_path / "new").exists()


def test_a_failed_write_leaves_the_earlier_output(small, tmp_path):
    emit(small, [slicing(F32, [0])])
    before = contents(tmp_path / "out")
    small_files_only = ["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=4096"]
    with pytest.raises(Refused, match=r"cannot write rank1\.onnx"):
        emit(small, [slicing(F32, [1]), slicing(F32, range(4096))], under=small_files_only)
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("name", "cause"), [("rank0.onnx", "belongs to the model"), ("manifest.json", "not a manifest")]
)
def test_what_is_not_ours_is_not_overwritten(small, tmp_path, name, cause):
    source = small.rename(tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(Refused, match=cause):
        emit(source, [slicing(F32, [0])], tmp_path)
    assert contents(tmp_path) == before
