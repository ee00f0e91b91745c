// The boundary: the `tile` capability's C functions, over the adapter and the tilers.
#include <array>

#include "shardwright/tile.h"
#include "tiling/adapter.h"
#include "tiling/cann.h"
#include "tiling/failure.h"
#include "tiling/matmul.h"
#include "tiling/node_json.h"
#include "tiling/pointwise.h"
#include "tiling/reduce.h"
#include "tiling/rows.h"

namespace shardwright::tiling {
namespace {

// Thrown through the tilers' loops when the host has heard enough tiles.
struct HeardEnough {};

template <typename Work>
std::int32_t guarded(const sw_tile_answer& answer, const Work& work) noexcept {
  try {
    work();
    return SW_OK;
  } catch (const HeardEnough&) {
    return SW_OK;
  } catch (const Failure& failure) {
    answer.reason(answer.context, failure.what());
    return failure.status();
  } catch (const std::exception& error) {
    answer.reason(answer.context, error.what());
    return SW_REFUSED;
  }
}

void give_run_info(const RunInfo& info, const Node& node, const sw_tile_request& request,
                   const sw_tile_answer& answer) {
  if (request.max_tiling_data > 0 && std::ssize(info.data) > request.max_tiling_data) {
    refuse("{} bytes of tiling data overflow the kernel's op_para_size of {}", info.data.size(),
           request.max_tiling_data);
  }
  const sw_run_info given{.size = sizeof(sw_run_info),
                          .block_dim = static_cast<std::int32_t>(info.block_dim),
                          .tiling_key = info.key,
                          .tiling_data_size = std::ssize(info.data),
                          .tiling_data = info.data.data(),
                          .workspace_count = static_cast<std::int32_t>(info.workspaces.size()),
                          .workspaces = info.workspaces.data(),
                          .clear_atomic = info.clear_atomic,
                          .is_copy = node.is_copy};
  answer.run_info(answer.context, &given);
  if (answer.op_type != nullptr) answer.op_type(answer.context, node.signature->type.c_str());
  if (answer.node != nullptr) answer.node(answer.context, node_json(node, info.clear_atomic).c_str());
}

void give_usage(const Usage& usage, const sw_tile_answer& answer) {
  const sw_tile_usage given{.size = sizeof(sw_tile_usage),
                            .split = usage.split.c_str(),
                            .rank = static_cast<std::int32_t>(usage.space.size()),
                            .space = usage.space.data(),
                            .core_count = static_cast<std::int32_t>(usage.core_points.size()),
                            .core_points = usage.core_points.data(),
                            .buffer_count = static_cast<std::int32_t>(usage.buffers.size()),
                            .buffers = usage.buffers.data()};
  answer.usage(answer.context, &given);
}

template <typename Plan>
void give_plan(const Plan& plan, const Node& node, const Soc& soc, const sw_tile_request& request,
               const sw_tile_answer& answer) {
  const RunInfo info = run_info(plan);
  give_run_info(info, node, request, answer);
  if (answer.usage != nullptr) give_usage(usage(plan, soc), answer);
  if (answer.tile == nullptr) return;
  for (std::int32_t core = 0; core < info.block_dim; ++core) {
    for_each_tile(plan, core, [&](const Box& box) {
      if (answer.tile(answer.context, core, box.start.data(), box.size.data()) == 0) throw HeardEnough{};
    });
  }
}

void answer_tile(const sw_tile_request& request, const sw_tile_answer& answer) {
  const std::string chip = request.soc != nullptr ? request.soc : "";
  const Soc* soc = request.toolkit == nullptr ? &soc_named(chip) : nullptr;  // CANN has profiles of its own.
  Node node = adapt(read_call(*request.call));
  if (request.compile_info != nullptr) node.compile_info = request.compile_info;
  if (request.atomic_compile_info != nullptr) node.atomic_compile_info = request.atomic_compile_info;
  if (node.is_copy) return give_run_info({}, node, request, answer);
  if (soc == nullptr) return give_run_info(tile_with_cann(node, request.toolkit, chip), node, request, answer);
  switch (node.signature->tiler) {
    case Tiler::none: pass_on("{} has no native tiler; only CANN can tile it", node.signature->type);
    case Tiler::reduce: return give_plan(plan_reduce(node, *soc), node, *soc, request, answer);
    case Tiler::matmul: return give_plan(plan_matmul(node, *soc), node, *soc, request, answer);
    case Tiler::rows: return give_plan(plan_rows(node, *soc), node, *soc, request, answer);
    default: return give_plan(plan_pointwise(node, *soc), node, *soc, request, answer);
  }
}

std::int32_t tile(const sw_tile_request* request, const sw_tile_answer* answer) {
  return guarded(*answer, [&] { answer_tile(*request, *answer); });
}

std::int32_t op_type(const char* op, const sw_tile_answer* answer) {
  return guarded(*answer, [&] { answer->op_type(answer->context, std::string(type_of(mindspore_name(op))).c_str()); });
}

std::int32_t shape_on_device(const sw_tensor* tensor, const char* from, const sw_tile_answer* answer) {
  return guarded(*answer, [&] {
    const Format to = format_named(tensor->format != nullptr ? tensor->format : "ND");
    const Shape shape = device_shape(Shape(tensor->shape, tensor->shape + tensor->rank), dtype_numbered(tensor->dtype),
                                     format_named(from), to);
    answer->device_shape(answer->context, static_cast<std::int32_t>(shape.size()), shape.data());
  });
}

// One capability for any operator: to list them by name, the tables would have to be parsed at every start.
constexpr sw_tiler kTiler{sizeof(sw_tiler), tile, op_type, shape_on_device};
constexpr sw_capability kCapability{sizeof(sw_capability), "tile", SW_TILE_VERSION, "*", &kTiler};
constexpr std::array kCapabilities{&kCapability};
constexpr sw_plugin kPlugin{SW_ABI_VERSION, sizeof(sw_plugin), "ascend", kCapabilities.size(), kCapabilities.data()};

}  // namespace
}  // namespace shardwright::tiling

const sw_plugin* shardwright_plugin() { return &shardwright::tiling::kPlugin; }
