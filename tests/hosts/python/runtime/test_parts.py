"""The parts of the runtime that need no ranks."""

import weakref

import ml_dtypes
import numpy as np
import pytest
from layouts import Layout
from onnx import TensorProto, helper
from shardwright import Refusal
from shardwright._running.comparison import compare
from shardwright._running.manifest import Estimate, Port
from shardwright._running.ports import PortSharding
from shardwright.runtime.devices import (
    CUDA,
    Accelerator,
    Device,
    RankResources,
    Settings,
    device_for,
    own_resources,
    settings_from,
)
from shardwright.runtime.profile import StageTimings, Timing, profile_from
from shardwright.runtime.reductions import reduce_into
from shardwright.runtime.start import job_size
from shardwright.runtime.subgraphs import Collective
from shardwright.runtime.tensors import to_array, to_value

MESH = {"a": 2, "b": 3}


@pytest.mark.parametrize("middle", [5, "seq"])
@pytest.mark.parametrize(
    "layout",
    ["[_, _, _]", "[a, _, b]", "[a*b, _, _]", "[_, _, 2*b]", "[2*a, _, 2*b]", "[2*a, _, b]", "[a, _, _] sum(b)"],
)
def test_pieces_are_the_layouts_slices_and_join_to_the_whole(layout, middle):
    whole = np.arange(4 * 5 * 12).reshape(4, 5, 12)
    sharding, reference = PortSharding(Port((4, middle, 12), layout), MESH, 6), Layout(layout, MESH)
    pieces = [sharding.piece(whole, rank) for rank in range(6)]
    for rank in range(6):
        np.testing.assert_array_equal(reference.settle(pieces, rank), reference.slice(whole, rank), strict=True)
    sources = {rank: piece for rank, piece in enumerate(pieces) if sharding.is_source(rank)}
    np.testing.assert_array_equal(sharding.join(sources), whole, strict=True)


@pytest.mark.parametrize("layout", ["[a*b, _]", "[b, 2*a]", "[b, _] sum(a)"])
def test_a_dynamic_dimension_is_cut_and_joined_at_any_length(layout):
    sharding, reference = PortSharding(Port(("rows", 12), layout), MESH, 6), Layout(layout, MESH)
    for rows in (0, 1, 7, 12):
        whole = np.arange(rows * 12).reshape(rows, 12)
        pieces = [sharding.piece(whole, rank) for rank in range(6)]
        for rank in range(6):
            np.testing.assert_array_equal(reference.settle(pieces, rank), reference.slice(whole, rank), strict=True)
        sources = {rank: piece for rank, piece in enumerate(pieces) if sharding.is_source(rank)}
        np.testing.assert_array_equal(sharding.join(sources), whole, strict=True)


def test_blocks_are_views_and_a_replicated_output_comes_from_one_rank():
    whole = np.zeros((4, 6))
    assert np.shares_memory(PortSharding(Port((4, 6), "[a, b]"), MESH, 6).piece(whole, 4), whole)
    replicated = PortSharding(Port((4, 6), "[_, _]"), MESH, 6)
    assert [rank for rank in range(6) if replicated.is_source(rank)] == [0]
    assert replicated.join({0: whole}) is whole


@pytest.mark.parametrize("kind", ["FLOAT", "BOOL", "BFLOAT16", "FLOAT8E4M3FN", "INT4"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 1)])
def test_arrays_pass_to_onnx_runtime_and_back_without_a_copy(kind, shape):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, kind))
    array = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    back = to_array(to_value(array))
    np.testing.assert_array_equal(back, array, strict=True)
    assert np.shares_memory(back, array) == (kind != "INT4" and array.size > 0)


def test_a_view_keeps_its_memory_alive():
    array = np.ones(4, np.float32)
    original, view = weakref.ref(array), to_array(to_value(array))
    del array
    assert original() is not None
    del view
    assert original() is None


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_types_that_numpy_lacks_are_copied_to_the_host(dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    copy = to_array(Device().copy_to_host(to_value(array)))
    np.testing.assert_array_equal(copy, array, strict=True)
    assert not np.shares_memory(copy, array)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_sums_of_16_bits_are_rounded_once(dtype):
    addends = np.random.default_rng(0).integers(-3000, 3000, (3, 100_001)).astype(dtype)
    addends[0, :2] = np.inf, np.nan
    result = np.empty_like(addends[0])
    reduce_into(result, "sum", list(addends))
    wanted = addends.astype(np.float32).sum(0).astype(dtype)
    np.testing.assert_array_equal(result.astype(np.float32), wanted.astype(np.float32))


@pytest.mark.parametrize(
    ("variables", "size"),
    [
        ("SLURM_STEP_NUM_TASKS=1 PMI_SIZE=1", None),
        ("SLURM_STEP_NUM_TASKS=1 PMI_SIZE=4", 4),
        ("SLURM_STEP_NUM_TASKS=2 OMPI_COMM_WORLD_SIZE=8", 8),
        ("SLURM_STEP_NUM_TASKS=3", 3),
        ("PMI_SIZE=1", 1),
    ],
)
def test_a_shell_that_srun_gave_is_no_job(variables, size, monkeypatch):
    for each in variables.split():
        monkeypatch.setenv(*each.split("="))
    assert job_size() == size


def devices(provider, resources, threads=None):
    return [device_for(Settings(provider, threads), resources, local_rank) for local_rank in range(len(resources))]


def test_ranks_divide_the_cores_that_they_share():
    unbound, bound = (
        RankResources(frozenset(range(8)), None),
        [RankResources(frozenset(cores), None) for cores in ([0, 1], [2, 3])],
    )
    assert [each.threads for each in devices("CPUExecutionProvider", [unbound] * 2)] == [4, 4]
    assert [each.threads for each in devices("CPUExecutionProvider", [unbound] * 9)] == [1] * 9
    assert [each.threads for each in devices("CPUExecutionProvider", bound)] == [2, 2]
    assert [each.threads for each in devices("CPUExecutionProvider", bound, threads=3)] == [3, 3]


@pytest.mark.parametrize(
    ("visible", "indices"),
    [([None] * 3, [0, 1, 2]), (["4,5", "4,5"], [0, 1]), (["0", "1"], [0, 0]), (["0,1", "2,3", "0,1"], [0, 0, 1])],
)
def test_each_rank_has_its_own_accelerator(visible, indices):
    resources = [RankResources(frozenset([0]), each) for each in visible]
    assert [each.index for each in devices("CUDAExecutionProvider", resources)] == indices


def test_ranks_that_may_open_different_devices_each_take_their_own(tmp_path):
    (tmp_path / "gpu3").touch()
    (tmp_path / "gpu4").symlink_to("absent")
    assert own_resources(Accelerator("cuda", "UNSET", f"{tmp_path}/gpu*")).files == {f"{tmp_path}/gpu3"}
    one_each = [RankResources(frozenset([0]), "0", frozenset([f"gpu{rank}"])) for rank in range(8)]
    assert [each.index for each in devices(CUDA, one_each)] == [0] * 8
    pairs = [RankResources(frozenset([0]), "0,1", frozenset(files)) for files in ("ab", "ab", "cd", "cd")]
    assert [each.index for each in devices(CUDA, pairs)] == [0, 1, 0, 1]


def test_a_providers_options_reach_the_device_as_text():
    settings = settings_from("azure", None, {"flag": False, "limit": 3})
    assert device_for(settings, [RankResources(frozenset([0]), None)], 0).options == (("flag", "0"), ("limit", "3"))


def test_too_few_accelerators_are_refused():
    with pytest.raises(Refusal, match=r"2 ranks .* share CUDA_VISIBLE_DEVICES=3"):
        devices("CUDAExecutionProvider", [RankResources(frozenset([0]), "3")] * 2)


@pytest.mark.parametrize(
    ("got", "want", "matches"),
    [
        ([1.00001, np.nan, -np.inf], [1.0, np.nan, -np.inf], True),
        ([1.001, -3e38], [1.0, -3e38], False),
        ([np.nan], [1.0], False),
        ([1e-9], [2e-9], False),
        ([1.0, 1.0], [1.0], False),
    ],
)
def test_a_check_allows_rounding_and_no_more(got, want, matches):
    assert compare(np.array(got, np.float32), np.array(want, np.float32)).matches == matches


@pytest.mark.parametrize("dtype", [np.complex64, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_a_check_knows_each_dtypes_rounding(dtype):
    want = np.array([1 + 1j, 2] if dtype is np.complex64 else [1, 2]).astype(dtype)
    rounded = (want.astype(np.result_type(dtype, np.float32)) * (1 + ml_dtypes.finfo(dtype).eps)).astype(dtype)
    assert (rounded != want).all() and compare(rounded, want).matches
    assert not compare(want.conj() if dtype is np.complex64 else -want, want).matches


def test_a_check_holds_integers_exactly():
    assert not compare(np.array([2**60]), np.array([2**60 + 1])).matches


def test_a_profile_does_not_charge_a_collective_for_a_late_rank():
    # Rank 0 is a second late for the first collective, and rank 1 for the second.
    timings = [[Timing(3, [0.25, 1.5])], [Timing(3, [1.25, 0.5])]]
    collectives = [Collective(op, "x", "y", {"group": [0, 1]}, (4, None)) for op in ("AllReduce", "AllGather")]
    estimate = Estimate(2, [("AllReduce", 0.5), ("AllGather", 0.125)])
    profile = profile_from([StageTimings(timings, collectives, estimate)])
    rows = [profile.compute, *profile.collectives, profile.waiting, profile.total]
    assert [(row.predicted, row.measured) for row in rows] == [
        (2, 3),
        (0.5, 0.25),
        (0.125, 0.5),
        (None, 1),
        (2.625, 4.75),
    ]
    assert " ".join(str(profile).splitlines()[2].split()) == "0 AllReduce 4x? among 2 500.000 250.000 0.50"
