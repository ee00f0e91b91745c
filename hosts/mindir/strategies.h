// The strategies that the user gave to Primitive.shard(), as pins.
#pragma once

#include <vector>

#include "hosts/mindir/source.h"
#include "planner/bind/pins.h"

namespace shardwright::mindir {

bool pins_inputs(const proto::Primitive& primitive);
bool pins_outputs(const proto::Primitive& primitive);
bool has_strategies(const Source& source);

// Each rank gets the block that MindSpore would give it. Refuses a strategy that does not fit its call or the mesh.
std::map<TensorId, Pin> pins_of(const Source& source, const BoundGraph& bound, const Mesh& mesh);

}  // namespace shardwright::mindir
