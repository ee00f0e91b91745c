// Seeded properties of the native tilers, over shapes, dtypes, formats and chips.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <gmock/gmock.h>

#include "tests/tiling/calls.h"
#include "tests/tiling/replay.h"
#include "tiling/adapter.h"
#include "tiling/matmul.h"
#include "tiling/pointwise.h"
#include "tiling/reduce.h"
#include "tiling/rows.h"

namespace shardwright::tiling::testing {
namespace {

using ::testing::IsSupersetOf;

struct Tiled {
  Node node;
  RunInfo info;
  Usage usage;

  double balance() const {
    return static_cast<double>(elements(usage.space)) /
           static_cast<double>(usage.core_points.size() * std::ranges::max(usage.core_points));
  }
  double buffer_use() const {
    return static_cast<double>(usage.buffers[0].live_bytes) / static_cast<double>(usage.buffers[0].capacity_bytes);
  }
};

Tiled tile(const TestCall& call, const Soc& soc) {
  const Node node = adapt(read_call(call.view()));
  const auto finish = [&](const auto& plan) { return Tiled{node, run_info(plan), usage(plan, soc)}; };
  if (node.signature->tiler == Tiler::reduce) return finish(plan_reduce(node, soc));
  if (node.signature->tiler == Tiler::matmul) return finish(plan_matmul(node, soc));
  if (node.signature->tiler == Tiler::rows) return finish(plan_rows(node, soc));
  return finish(plan_pointwise(node, soc));
}

class Tilers : public ::testing::Test {
 protected:
  Int below(Int limit) { return static_cast<Int>(random() % limit); }
  bool one_in(Int chances) { return below(chances) == 0; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  // Log-uniform.
  Int up_to(Int most) { return std::llround(std::pow(most, static_cast<double>(below(1001)) / 1000)); }

  const Soc& any_profile() { return std::next(socs().begin(), below(std::ssize(socs())))->second; }

  Soc any_soc() { return one_in(2) ? any_profile() : cramped(any_profile()); }

  // With tiny buffers, so that tensors small enough to replay take many tiles.
  Soc cramped(Soc soc) {
    soc.ub = pick<Int>({8192, 12320});
    soc.l0a = soc.l0b = 4096;
    soc.l0c = pick<Int>({4096, 6144});
    soc.l1 = 16384;
    return soc;
  }

  std::int32_t any_dtype() {
    return pick({SW_FLOAT16, SW_FLOAT32, SW_FLOAT32, SW_BFLOAT16, SW_INT8, SW_INT32, SW_INT64});
  }

  // About `points` elements, in extents of every scale.
  Shape shape_of(Int rank, Int points) {
    Shape shape;
    for (Int axis = 0; axis < rank; ++axis) {
      shape.push_back(axis + 1 == rank ? points : up_to(points));
      points = ceil_div(points, shape.back());
    }
    std::shuffle(shape.begin(), shape.end(), random);
    return shape;
  }

  Shape small_shape(Int rank, Int most) {
    Shape shape = shape_of(rank, one_in(3) ? up_to(most) : 1 + below(most));
    if (rank > 0 && one_in(25)) shape[below(rank)] = 0;
    return shape;
  }

  Shape broadcast_from(Shape shape) {
    for (Int& extent : shape) extent = one_in(3) ? 1 : extent;
    return {shape.begin() + (one_in(3) ? below(std::ssize(shape) + 1) : 0), shape.end()};
  }

  const char* plain_format(const Shape& shape) {
    return shape.size() > 4 ? "ND" : pick<const char*>({"ND", "ND", nullptr, "NCHW", "NHWC", "HWCN"});
  }

  TestCall pointwise_call(const Shape& shape) {
    const std::int32_t dtype = any_dtype();
    const auto in = [&](TestCall call, const Shape& own, std::int32_t own_dtype) {
      return call.in(own, own_dtype, plain_format(shape));
    };
    const auto binary = [&](TestCall call) {
      return in(in(std::move(call), broadcast_from(shape), dtype), shape, dtype);
    };
    switch (below(7)) {
      case 0: return in(TestCall("Cast"), shape, dtype).integer("dst_type", any_dtype());
      case 1: return in(in(in(TestCall("AddN"), shape, dtype), shape, dtype), shape, dtype);
      case 2: return TestCall("FillV2").constant(shape).in({}, dtype);
      case 3: return in(TestCall("DynamicBroadcastTo"), broadcast_from(shape), dtype).constant(shape);
      case 4: return binary(in(TestCall("SelectV2"), broadcast_from(shape), SW_BOOL));
      default: return binary(TestCall(pick({"Sub", "Maximum", "Less"})));
    }
  }

  TestCall reduce_call(const Shape& shape) {
    const Int rank = std::ssize(shape);
    if (rank > 0 && elements(shape) > 0 && one_in(4)) {
      return TestCall(pick({"ArgMaxWithValue", "ArgMinWithValue"}))
          .in(shape, any_dtype(), plain_format(shape))
          .integer("axis", below(2 * rank) - rank)
          .flag("keep_dims", one_in(2));
    }
    const bool logical = one_in(6);
    TestCall call(logical ? pick({"ReduceAny", "ReduceAll"})
                          : pick({"ReduceSum", "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"}));
    call.in(shape, logical ? SW_BOOL : any_dtype(), plain_format(shape)).flag("keep_dims", one_in(2));
    Shape axes;
    for (Int axis = 0; axis < rank; ++axis) {
      if (one_in(2)) axes.push_back(one_in(2) ? axis : axis - rank);
    }
    return one_in(2) ? call.constant(axes) : call.list("axis", axes);
  }

  TestCall move_call(const Shape& shape) {
    const Int rank = std::ssize(shape);
    Shape begin, end, steps, order(rank);
    for (const Int extent : shape) {
      const Int first = one_in(2) ? 0 : below(extent), last = one_in(2) ? extent : first + 1 + below(extent - first);
      steps.push_back(pick({1, 1, 1, 2, -1, -3}));
      begin.push_back(steps.back() > 0 ? first : last - 1 - extent);
      end.push_back(steps.back() > 0 ? last : first - 1 - extent);
    }
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    const Int axis = below(rank), batch = below(axis + 1);
    Shape picks(shape.begin(), shape.begin() + batch);
    for (Int left = below(3); left > 0; --left) picks.push_back(1 + below(4));
    switch (below(4)) {
      case 0: return TestCall("Transpose").in(shape, any_dtype()).constant(order);
      case 1: return TestCall("StridedSlice").in(shape, any_dtype()).constant(begin).constant(end).constant(steps);
      case 2:
        for (Int each = 0; each < rank; ++each) begin[each] = below(shape[each]);
        return TestCall("Slice").in(shape, any_dtype()).constant(begin).constant(Shape(rank, -1));
      default:
        return TestCall("Gather")
            .in(shape, any_dtype())
            .in(picks, SW_INT32)
            .constant({axis})
            .integer("batch_dims", batch);
    }
  }

  TestCall rows_call(const Shape& shape) {
    const std::int32_t dtype = pick({SW_FLOAT16, SW_FLOAT32});
    const Int axis = below(std::ssize(shape));
    if (one_in(2)) return TestCall("Softmax").in(shape, dtype).list("axis", {axis});
    const Shape row(shape.begin() + axis, shape.end());
    return TestCall("LayerNorm").in(shape, dtype).in(row, dtype).in(row, dtype).integer("begin_norm_axis", axis);
  }

  // `sizes` are the batch's extents, then M, N and K.
  TestCall matmul_call(const Shape& sizes, const Soc& soc, bool broadcasts) {
    const Shape batch(sizes.begin(), sizes.end() - 3);
    const std::int32_t dtype = soc.cube_dtypes[below(std::ssize(soc.cube_dtypes))].number;
    TestCall call(batch.empty() ? "MatMul" : "BatchMatMul");
    const auto operand = [&](const char* transpose, Int rows, Int columns) {
      const bool swap = one_in(3);
      Shape shape = broadcasts && one_in(2) ? broadcast_from(batch) : batch;
      shape.insert(shape.end(), {swap ? columns : rows, swap ? rows : columns});
      call.in(shape, dtype, pick({"ND", "ND", "ND", "FRACTAL_NZ", "FRACTAL_ZZ"})).flag(transpose, swap);
    };
    operand("transpose_a", sizes.end()[-3], sizes.back());
    operand("transpose_b", sizes.back(), sizes.end()[-2]);
    if (one_in(3)) call.in({sizes.end()[-2]});
    return call;
  }

  void expect_replays(const TestCall& call, const Soc& soc) {
    SCOPED_TRACE(call.text() + " on " + soc.name + " with a UB of " + std::to_string(soc.ub));
    const Tiled tiled = tile(call, soc);
    Shape loads = replay(tiled.node, tiled.info, soc, random);
    loads.resize(tiled.usage.core_points.size());
    EXPECT_EQ(loads, tiled.usage.core_points);
    EXPECT_EQ(tile(call, soc).info.data, tiled.info.data);
    keys.insert(tiled.info.key);
  }

  void replay_cases(int count, const std::function<TestCall(const Soc&)>& make) {
    for (int each = 0; each < count && !HasFailure(); ++each) {
      const Soc soc = any_soc();
      const TestCall call = make(soc);
      EXPECT_NO_THROW(expect_replays(call, soc)) << call.text() << " on " << soc.name << ", UB " << soc.ub;
    }
  }

  Int large_count() { return kLargeSpace * (one_in(2) ? 1 : up_to(1000)) + below(kLargeSpace / 4); }

  std::mt19937_64 random{20 + static_cast<unsigned>(GTEST_FLAG_GET(random_seed))};
  std::set<std::uint64_t> keys;
};

TEST_F(Tilers, PointwiseTilingsReplay) {
  replay_cases(200, [&](const Soc&) { return pointwise_call(small_shape(below(6), 40'000)); });
  EXPECT_THAT(keys, IsSupersetOf({1101, 1102, 1201, 1202, 1301}));
}

TEST_F(Tilers, ABiasStandsAlongTheChannels) {
  replay_cases(10, [&](const Soc&) {
    const Shape shape = shape_of(2 + below(3), up_to(20'000));
    return TestCall("BiasAdd").in(shape).in({shape[1]});
  });
}

TEST_F(Tilers, TransposesSlicesAndGathersReplay) {
  replay_cases(120, [&](const Soc&) { return move_call(shape_of(1 + below(4), 1 + below(12'000))); });
  EXPECT_THAT(keys, IsSupersetOf({1601, 1602, 1701, 1702}));
}

TEST_F(Tilers, SoftmaxAndLayerNormReplay) {
  replay_cases(120, [&](const Soc&) { return rows_call(shape_of(1 + below(4), 1 + below(16'000))); });
  EXPECT_THAT(keys, IsSupersetOf({1801, 1802, 1812}));
}

TEST_F(Tilers, ATransformersRowsAndMovesAreBalanced) {
  const Soc& soc = soc_named("Ascend910B1");
  EXPECT_GE(tile(TestCall("Softmax").in({4, 8, 512, 512}, SW_FLOAT16), soc).balance(), 0.95);
  EXPECT_GE(tile(TestCall("LayerNorm").in({4096, 1024}).in({1024}).in({1024}), soc).balance(), 0.95);
  EXPECT_GE(tile(TestCall("Transpose").in({4, 512, 8, 64}).constant({0, 2, 1, 3}), soc).balance(), 0.95);
  EXPECT_GE(tile(TestCall("Gather").in({32000, 1024}).in({2048}, SW_INT32).constant({0}), soc).balance(), 0.95);
}

TEST_F(Tilers, BlockedFormatsReplayEvenWhenTheirBlocksDiffer) {
  replay_cases(60, [&](const Soc&) {
    const Shape shape = small_shape(1 + below(4), 600);
    const char* format = pick({"NC1HWC0", "FRACTAL_Z", "FRACTAL_NZ", "FRACTAL_ZZ"});
    const std::int32_t dtype = any_dtype();
    if (one_in(3)) return TestCall("Neg").in(shape, dtype, format);
    return TestCall(pick({"Sub", "Less"}))
        .in(shape, dtype, one_in(5) ? "ND" : format)
        .in(one_in(4) ? Shape{1} : shape, dtype, one_in(5) ? "ND" : format);
  });
  EXPECT_THAT(keys, IsSupersetOf({1101, 1201, 1211}));
}

TEST_F(Tilers, ReduceTilingsReplay) {
  replay_cases(300, [&](const Soc&) { return reduce_call(small_shape(below(6), 60'000)); });
  expect_replays(TestCall("ReduceMean").in({3, 50'000}).integer("axis", 1), cramped(soc_named("Ascend910B")));
  EXPECT_THAT(keys, IsSupersetOf({1401, 1402, 1412, 1421, 1422}));
}

TEST_F(Tilers, MatmulTilingsReplay) {
  replay_cases(80, [&](const Soc& soc) { return matmul_call(small_shape(pick({3, 3, 4, 5}), 200'000), soc, true); });
  const Soc& soc = soc_named("Ascend910B1");
  expect_replays(TestCall("MatMul").in({9, 4000}).in({4000, 17}).in({17}), soc);
  expect_replays(TestCall("MatMul").in({145, 64}, SW_FLOAT16).in({64, 179}, SW_FLOAT16), soc);
  EXPECT_THAT(keys, IsSupersetOf({1501, 1502, 1511, 1522}));
}

TEST_F(Tilers, RunsThatEndWithinASumReplay) {
  for (int found = 0, tries = 0; found < 6; ++tries) {
    ASSERT_LT(tries, 1000);
    const Soc soc = any_soc();
    const TestCall call = matmul_call(shape_of(pick({3, 4}), kLargeSpace), soc, false);
    if (!tile(call, soc).usage.split.starts_with("cubes")) continue;
    expect_replays(call, soc);
    ++found;
  }
}

TEST_F(Tilers, TheReplayNoticesCorruptData) {
  const Soc& soc = soc_named("Ascend910A");
  const Tiled tiled = tile(TestCall("Sub").in({300, 100}).in({100}), soc);
  const auto with_word = [&](Int word, std::uint8_t low_byte) {
    RunInfo info = tiled.info;
    info.data.at(8 * (word < 0 ? std::ssize(info.data) / 8 + word : word)) = low_byte;
    return info;
  };
  EXPECT_NO_THROW(replay(tiled.node, tiled.info, soc, random));
  EXPECT_ANY_THROW(replay(tiled.node, with_word(-1, 0), soc, random));  // The last stride.
  EXPECT_ANY_THROW(replay(tiled.node, with_word(7, 15), soc, random));  // The number of parts.
}

TEST_F(Tilers, LargeVectorOperatorsBalanceAndFillTheBuffer) {
  int double_buffered = 0;
  int half_full = 0;
  for (int each = 0; each < 4000; ++each) {
    const Shape shape = shape_of(1 + below(5), large_count());
    const TestCall call = one_in(2) ? pointwise_call(shape) : reduce_call(shape);
    const Soc& soc = any_profile();
    const Tiled tiled = tile(call, soc);
    ASSERT_GE(tiled.balance(), 0.85) << call.text() << " on " << soc.name << ": " << tiled.usage.split;
    ASSERT_LE(tiled.buffer_use(), 1) << call.text();
    if (tiled.info.key % 10 == 1) continue;
    ++double_buffered;
    half_full += tiled.buffer_use() >= 0.5;
  }
  RecordProperty("half_full", std::to_string(half_full) + " of " + std::to_string(double_buffered));
  EXPECT_GT(double_buffered, 2500);
  EXPECT_GE(half_full, 0.95 * double_buffered);
}

TEST_F(Tilers, LargeProductsBalanceAndFillTheBuffer) {
  int balanced = 0;
  for (int each = 0; each < 2000; ++each) {
    const Soc& soc = any_profile();
    const Shape sizes = shape_of(pick({3, 3, 4}), large_count());
    const TestCall call = matmul_call(sizes, soc, false);
    const Tiled tiled = tile(call, soc);
    SCOPED_TRACE(call.text() + " on " + soc.name + ": " + tiled.usage.split);
    for (const sw_buffer_use& buffer : tiled.usage.buffers) ASSERT_LE(buffer.live_bytes, buffer.capacity_bytes);
    balanced += tiled.balance() >= 0.85;
    // A core may be one cube over its share. A cube is up to 32 each way, if it holds a ragged edge or is int8.
    const Shape& space = tiled.usage.space;
    const double share = static_cast<double>(elements(space)) / static_cast<double>(soc.cube_cores);
    EXPECT_GE(tiled.balance(), std::min(0.89, share / (share + 32 * 32 * 32)));
    if (std::min(space[1], space[2]) >= 2048) {
      EXPECT_GE(tiled.buffer_use(), 0.5);
    }
  }
  EXPECT_GE(balanced, 1980);
  RecordProperty("balanced", std::to_string(balanced) + " of 2000");
}

TEST_F(Tilers, AProductThatNoGridBalancesIsDealtByFractals) {
  const Tiled tiled = tile(TestCall("MatMul").in({520, 16}, SW_FLOAT16).in({16, 520}, SW_FLOAT16, "FRACTAL_NZ"),
                           soc_named("Ascend910A"));
  EXPECT_GE(tiled.balance(), 0.85);
  EXPECT_THAT(tiled.usage.split, ::testing::StartsWith("fractals"));
}

TEST_F(Tilers, TheLargestTensorsAreTiled) {
  const Int side = Int{1} << 20;
  const Soc& soc = soc_named("Ascend910B1");
  EXPECT_GE(tile(TestCall("MatMul").in({side, side}).in({side, side}), soc).balance(), 0.9);
  EXPECT_GE(tile(TestCall("ReduceMax").in({side, side}), soc).balance(), 0.9);
  EXPECT_GE(tile(TestCall("Less").in({side, 1}).in({side}), soc).balance(), 0.9);
}

}  // namespace
}  // namespace shardwright::tiling::testing
