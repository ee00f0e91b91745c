#include "reshard/move_floor.h"

#include <gtest/gtest.h>

#include "core/layout/layout_text.h"
#include "reshard/move.h"
#include "tests/support/shards.h"

namespace shardwright {
namespace {

double floor_between(const TensorType& type, const Layout& from, const Layout& to, const Machine& machine) {
  MoveFloor floor(machine);
  return floor.seconds(static_cast<double>(bytes_of(type)), floor.sketches_of(from, type.shape.size())[0],
                       floor.sketches_of(to, type.shape.size()));
}

TEST(MoveFloor, NoMoveIsBelowItEvenByWayOfAnotherLayout) {
  for (unsigned seed = 0; seed < 6000; ++seed) {
    Draw draw(seed);
    const Mesh mesh = draw.mesh();
    const TensorType type{DType::int64, draw.shape()};
    const Layout from = draw.layout(type.shape, mesh, draw.below(2) == 0);
    const Layout to = draw.layout(type.shape, mesh, draw.below(4) == 0), stop = draw.layout(type.shape, mesh, false);
    const Machine machine = seed % 3 == 0   ? draw.pooled_ports(mesh)
                            : seed % 3 == 1 ? equal_links(mesh, draw.below(2) * 1e-3)
                                            : draw.unequal_links(mesh);
    const auto seconds = [&](const Layout& a, const Layout& b) { return move_cost(type, a, b, machine).seconds; };
    const double least = std::min(seconds(from, to), seconds(from, stop) + seconds(stop, to));
    ASSERT_LE(floor_between(type, from, to, machine), least * (1 + 1e-9))
        << "seed " << seed << ": " << to_text(from, type.shape, mesh) << " to " << to_text(to, type.shape, mesh)
        << " of " << to_text(type.shape) << " on " << mesh.text();
  }
}

TEST(MoveFloor, ThePlainCollectivesReachIt) {
  const Mesh mesh = Mesh::parse("a=2,b=4");
  const Machine machine = equal_links(mesh, 1e-3);
  const TensorType type{DType::float32, {64, 64}};
  for (const auto& [from, to] : {std::pair("[a, b]", "[a, _]"), {"[a*b, _]", "[a, b]"}, {"[a, _] sum(b)", "[a, b]"}}) {
    const Layout had = parse_layout(from, type.shape, mesh), wanted = parse_layout(to, type.shape, mesh);
    const double seconds = move_cost(type, had, wanted, machine).seconds;
    EXPECT_NEAR(floor_between(type, had, wanted, machine), seconds, 1e-6 * seconds) << from << " to " << to;
  }
}

}  // namespace
}  // namespace shardwright
