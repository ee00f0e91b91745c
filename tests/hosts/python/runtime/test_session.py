"""Sessions on ranks that they start themselves."""

import itertools
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from harness import parse
from jobs import (
    ENVIRONMENT,
    LOOKUP,
    LOOKUP_PINS,
    MPIRUN_HERE,
    call,
    descendants,
    emit,
    is_running,
    ranks_under,
    wait_until,
)
from shardwright import Refusal
from shardwright.runtime import RankFailure, Session

# Even, uneven, and with ranks that hold nothing.
SHAPES = [(8, 4, 12), (5, 3, 6), (1, 2, 6)]
MOVES = [
    ("[a*b, _, _]", "[_, _, _]"),
    ("[_, b, a]", "[_, _, _]"),
    ("[b*a, _, _]", "[_, _, b*a]"),
    ("[_, a, _]", "[a, _, _]"),
    ("[a, b, _]", "[b, a, _]"),
    ("[_, _, 3*a]", "[_, b, a]"),
]
REDUCED_TO = ["[_, _, _]", "[a*b, _, _]", "[_, _, b]"]


def dtype_of(name):
    return onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name.upper()))


@pytest.fixture(scope="module")
def moves(tmp_path_factory):
    """One model of many separate moves and reductions, so that the ranks start once; its inputs, and its outputs."""
    random = np.random.default_rng(0)
    ports, results, nodes, pins, inputs, expected = [], [], [], {}, {}, {}

    def add(kind, shape, layouts, node, compute):
        x, y = f"x{len(nodes)}", f"y{len(nodes)}"
        inputs[x] = random.integers(0, 3, shape).astype(dtype_of(kind))
        expected[y] = compute(inputs[x])
        ports.append(f"{kind}{list(shape)} {x}")
        results.append(f"{kind}{list(expected[y].shape)} {y}")
        nodes.append(f"{y} = {node.format(x)}")
        pins.update(zip((x, y), layouts, strict=True))

    kinds = itertools.cycle(["float", "bfloat16", "bool", "int64", "uint8"])
    for shape, move in itertools.product(SHAPES, MOVES):
        add(next(kinds), shape, move, "Identity({})", lambda x: x)
    reductions = [("float", "Sum"), ("float16", "Sum"), ("int32", "Prod"), ("double", "Max"), ("int8", "Min")]
    for shape, target, (kind, name) in itertools.product(SHAPES, REDUCED_TO, reductions):
        node = f"Reduce{name}<keepdims = 0>({{}}, first)"
        compute = getattr(np, name.lower())
        add(kind, (4, *shape), ("[a*b, _, _, _]", target), node, lambda x, f=compute: f(x, axis=0).astype(x.dtype))
    add("float", (4,), ("[a*b]", "[]"), "ReduceSum<keepdims = 0>({}, first)", lambda x: np.asarray(x.sum()))
    add("float", (4, 6), ("[a, _] sum(b)", "[_, b] sum(a)"), "Identity({})", lambda x: x)

    model = f"g ({', '.join(ports)}) => ({', '.join(results)}) <int64[1] first = {{0}}> {{ {' '.join(nodes)} }}"
    return emit(model, tmp_path_factory.mktemp("moves"), "a=2,b=2", pins), inputs, expected


def test_every_collective_on_every_kind_of_shard_and_dtype(moves):
    folder, inputs, expected = moves
    with Session(folder) as session:
        calls = [session.run(inputs), session.run(inputs)]
        profile = session.profile(inputs, calls=1)
    for outputs, (name, want) in itertools.product(calls, expected.items()):
        np.testing.assert_array_equal(outputs[name], want, strict=True, err_msg=name)
    ran = {row.name.split()[1] for row in profile.collectives}
    assert ran == {"AllReduce", "ReduceScatter", "AllGather", "AllToAll", "Exchange"}
    assert all(row.predicted is not None for row in profile.collectives)


def test_every_collective_when_it_is_too_large_for_one_call_of_mpi(moves):
    folder, inputs, expected = moves
    (folder / "arrays").write_bytes(pickle.dumps((inputs, expected)))
    script = """if True:
        import pathlib, pickle, sys, numpy as np
        from shardwright.runtime import Session, collectives, messages
        messages.MOST_BYTES, collectives.SMALL_BYTES = 24, 0
        with Session(sys.argv[1]) as session:
            inputs, expected = pickle.loads(pathlib.Path(sys.argv[1], "arrays").read_bytes())
            for name, got in session.run(inputs).items():
                np.testing.assert_array_equal(got, expected[name], strict=True, err_msg=name)
    """
    done = call([*MPIRUN_HERE, "-n", 4, sys.executable, "-c", script, folder])
    assert done.returncode == 0, done.stderr


def test_a_guard_runs_though_nothing_reads_it(lookup):
    for rank in range(2):
        model = onnx.load(lookup / f"rank{rank}.onnx")
        assert model.graph.node[-1].op_type == "AllReduce"
        model.graph.node.append(onnx.helper.make_node("Gather", ["total", "ids"], ["unread"], "the guard"))
        onnx.save(model, lookup / f"rank{rank}.onnx")
    with Session(lookup) as session, pytest.raises(RankFailure, match="the guard"):
        session.run({"table": np.load(lookup / "good.npz")["table"], "ids": [1, 7]})


def test_what_must_outlive_a_collective(tmp_path):
    """A sequence, a value that only a subgraph reads, and weights in a data file, one of them gathered as it is."""
    model = parse("""g (float[2, 4096] x, bool go) => (float[2, 4400] y, float[2, 4096] z, float[1024] stored) {
        early = Neg(x)
        pair = SequenceConstruct(x, early)
        part = MatMul(x, w)
        y = Relu(part)
        peak = ReduceMax<keepdims = 0>(y)
        place = Cast<to = 7>(go)
        second = SequenceAt(pair, place)
        scaled = Mul(second, peak)
        z = If(go) <then_branch = t () => (float[2, 4096] a) { a = Add(scaled, early) },
                    else_branch = e () => (float[2, 4096] b) { b = Identity(scaled) }>
        stored = Identity(bias)
    }""")
    random = np.random.default_rng(0)
    w, bias = random.integers(-1, 2, (4096, 4400), np.int8).astype(np.float32), np.arange(1024, dtype=np.float32)
    model.graph.initializer.extend([onnx.numpy_helper.from_array(w, "w"), onnx.numpy_helper.from_array(bias, "bias")])
    pins = {"x": "[_, _]", "w": "[_, _]", "part": "[tp, _]", "y": "[_, _]", "bias": "[tp]", "stored": "[_]"}
    emit(onnx.shape_inference.infer_shapes(model), tmp_path, "tp=2", pins)
    assert (tmp_path / "rank1.onnx.data").exists()

    x = random.integers(-1, 2, (2, 4096)).astype(np.float32)
    with Session(tmp_path) as session:
        outputs = session.run({"x": x, "go": True})
    y = np.maximum(x @ w, 0)
    for name, want in {"y": y, "z": -x * y.max() - x, "stored": bias}.items():
        np.testing.assert_array_equal(outputs[name], want, strict=True)


def test_the_same_ranks_serve_every_call_and_outlive_bad_inputs(lookup):
    table = np.load(lookup / "good.npz")["table"]
    with Session(lookup) as session:
        ranks = ranks_under(os.getpid())
        shutil.rmtree(lookup)  # All that they need is loaded.
        for inputs, complaint in [
            ({"table": table}, "need the input 'ids'"),
            ({"table": table, "ids": [0, 1], "idz": [0]}, "no input 'idz'"),
            ({"table": table, "ids": [0, 1, 2]}, r"'ids' has the shape \[3\], and the programs take \[2\]"),
            ({"table": table, "ids": [0.5, 1]}, "'ids' is float64, and the programs take int64"),
            ({"table": table.astype(float), "ids": [0, 1]}, "'table' is float64"),
        ]:
            with pytest.raises(Refusal, match=complaint):
                session.run(inputs)
        with pytest.raises(Refusal, match="no output 'rows'"):
            session.run({"table": table, "ids": [0, 1]}, "rows")
        with ThreadPoolExecutor(4) as pool:
            totals = list(pool.map(lambda row: session.run({"table": table, "ids": [row, 7]})["total"], range(8)))
        np.testing.assert_array_equal(np.concatenate(totals), table + table[7])
        assert ranks_under(os.getpid()) == ranks
    assert not descendants(os.getpid())
    with pytest.raises(Refusal, match="closed"):
        session.run({"table": table, "ids": [0, 1]})


def test_a_failing_rank_stops_all_with_its_message(lookup):
    with Session(lookup) as session:
        ranks = ranks_under(os.getpid())
        with pytest.raises(RankFailure, match=r"rank 1: .*out of data bounds, idx=99") as caught:
            session.run(np.load(lookup / "bad.npz"))
        assert caught.value.rank == 1
        wait_until(lambda: not any(map(is_running, ranks.values())))
        with pytest.raises(RankFailure, match="stopped"):
            session.run(np.load(lookup / "bad.npz"))


def test_a_killed_rank_stops_all(lookup):
    with Session(lookup) as session:
        ranks = ranks_under(os.getpid())
        os.kill(ranks[1], signal.SIGKILL)
        with pytest.raises(RankFailure, match=r"(?s)died.*rank 1 .*signal 9"):
            session.run(np.load(lookup / "bad.npz"))
        wait_until(lambda: not is_running(ranks[0]))


def test_no_rank_outlives_a_killed_leader(lookup):
    script = "import sys, shardwright.runtime as r; session = r.Session(sys.argv[1]); print(flush=True); input()"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script, lookup], stdin=pipe, stdout=pipe, env=ENVIRONMENT) as leader:
        leader.stdout.readline()
        started = descendants(leader.pid)
        leader.kill()
    assert len(started) == 3  # The launcher and the ranks.
    wait_until(lambda: not any(map(is_running, started)))


def test_programs_of_different_plans_are_refused(lookup, tmp_path):
    other = emit(LOOKUP, tmp_path / "other", "tp=2", LOOKUP_PINS | {"ids": "[_]", "rows": "[_, _]"})
    shutil.copy(other / "rank1.onnx", lookup)
    with pytest.raises(Refusal, match=r"rank0\.onnx and rank1\.onnx are not of the same plan"):
        Session(lookup)
    assert not descendants(os.getpid())
