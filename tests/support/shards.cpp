#include "tests/support/shards.h"

#include <array>
#include <numeric>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/layout/layout_text.h"
#include "core/program/evaluate.h"
#include "core/support/refusal.h"

namespace shardwright {
namespace {

const Device kDevice{1e15, 1e15, 1e15};

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

Literal combined(Reduction reduction, const Literal& a, const Literal& b) {
  constexpr std::array kFunctions{Function::add, Function::multiply, Function::maximum, Function::minimum};
  require(a.type == b.type, "the operands of a reduction differ in type");
  return evaluate(primitive::Elementwise{kFunctions[static_cast<int>(reduction)]}, std::array{&a, &b}, a.type);
}

// One rank's program, run up to its next collective.
struct Process {
  const RankProgram* program;
  std::vector<Literal> values = std::vector<Literal>(program->values.size());
  std::size_t next = 0;

  const Instruction& instruction() const { return program->instructions.at(next); }
  const primitive::Collective& collective() const { return std::get<primitive::Collective>(instruction().operation); }
  const TensorType& result_type() const { return program->values[instruction().results[0]].type; }

  // False at the end of the program.
  bool advance(const HostKernel& kernel) {
    while (next < program->instructions.size()) {
      if (std::holds_alternative<primitive::Collective>(instruction().operation)) return true;
      std::vector<const Literal*> operands;
      for (const ValueId operand : instruction().operands) operands.push_back(&values[operand]);
      const auto* invoke = std::get_if<primitive::Invoke>(&instruction().operation);
      finish(invoke ? kernel(*invoke, operands)
                    : std::vector{evaluate(instruction().operation, operands, result_type())});
    }
    return false;
  }

  void finish(std::vector<Literal> results) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      const ValueId value = instruction().results.at(i);
      require(results[i].type == program->values[value].type, "a result is not of its declared type");
      values[value] = std::move(results[i]);
    }
    ++next;
  }

  Literal piece_for(int position) const {
    const Literal& operand = values[instruction().operands[0]];
    const auto& [kind, group, reduction, axis, concat_axis, send, receive] = collective();
    if (send.empty()) return operand;
    require(std::reduce(send.begin(), send.end()) == operand.type.shape[axis], "the pieces do not add up");
    TensorType type = operand.type;
    primitive::Slice slice{Shape(type.shape.size(), 0), Shape(type.shape.size(), 1)};
    slice.starts[axis] = std::reduce(send.begin(), send.begin() + position);
    type.shape[axis] = send[position];
    return evaluate(slice, std::array{&operand}, type);
  }
};

Literal concatenated(const std::vector<Literal>& pieces, int axis) {
  TensorType type = pieces[0].type;
  std::int64_t length = 0;
  std::vector<const Literal*> operands;
  for (const Literal& piece : pieces) {
    length += type.shape[axis] = piece.type.shape[axis];
    require(type == piece.type, "the pieces differ off the axis");
    operands.push_back(&piece);
  }
  type.shape[axis] = length;
  return evaluate(primitive::Concat{axis}, operands, type);
}

Literal communicate(const std::vector<Process>& processes, Rank rank, double& bytes) {
  const primitive::Collective& own = processes[rank].collective();
  const double share = own.kind == CollectiveKind::all_reduce ? 2.0 / group_size(own.group) : 1;
  std::vector<Literal> pieces;
  for (const Rank member : group_members(own.group, rank)) {
    const primitive::Collective& theirs = processes[member].collective();
    require(theirs.kind == own.kind && theirs.group == own.group, "the members are at different collectives");
    const Literal& piece = pieces.emplace_back(processes[member].piece_for(group_position(own.group, rank)));
    require(own.receive.empty() || own.receive[pieces.size() - 1] == piece.size(), "a count is not as announced");
    if (member != rank) bytes += share * bytes_of(piece.type);
  }
  if (own.kind != CollectiveKind::all_reduce && own.kind != CollectiveKind::reduce_scatter) {
    return concatenated(pieces, own.concat_axis);
  }
  for (std::size_t i = 1; i < pieces.size(); ++i) pieces[0] = combined(own.reduction, pieces[0], pieces[i]);
  return pieces[0];
}

}  // namespace

Mesh Draw::mesh() {
  constexpr std::array kMeshes{"a=2",     "a=4",     "a=6",     "a=8",         "a=2,b=2",    "a=2,b=3",
                               "a=4,b=2", "a=2,b=4", "a=3,b=4", "a=2,b=2,c=2", "a=2,b=1,c=3"};
  return Mesh::parse(kMeshes[below(kMeshes.size())]);
}

Shape Draw::shape() {
  constexpr std::array kExtents{1, 2, 3, 4, 5, 6, 7, 8, 8, 12, 12, 13, 16, 24};
  Shape shape(below(30) == 0 ? 0 : 1 + below(3));
  for (std::int64_t& extent : shape) extent = below(100) == 0 ? 0 : kExtents[below(shape.size() == 3 ? 8 : 14)];
  return shape;
}

Layout Draw::layout(const Shape& shape, const Mesh& mesh, bool may_pend) {
  std::vector<std::string> parts;
  for (const auto& [name, size] : mesh.named()) {
    const int inner = 2 + below(3);
    const bool divided = size > inner && size % inner == 0 && below(2) == 0;
    parts.push_back(divided ? fmt::format("{}/{}", name, inner) : name);
    if (divided) parts.push_back(fmt::format("{}%{}", name, inner));
  }
  std::ranges::shuffle(parts, engine_);
  std::vector<std::string> dims(shape.size());
  std::string pending;
  const char* reduction = std::array{"sum", "sum", "sum", "prod", "max", "min"}[below(6)];
  for (const std::string& part : parts) {
    if (may_pend && below(3) == 0) {
      pending += fmt::format("{}({})", reduction, part);
    } else if (!shape.empty() && below(4) != 0) {
      std::string& dim = dims[below(dims.size())];
      dim += fmt::format("{}{}*{}", dim.empty() ? "" : "*", below(4) == 0 ? 2 + below(2) : 1, part);
    }
  }
  std::string text;
  for (std::size_t dim = 0; dim < dims.size(); ++dim) {
    const bool has_unit = !dims[dim].empty() && shape[dim] > 0 && shape[dim] % 2 == 0 && below(6) == 0;
    if (has_unit) dims[dim] = fmt::format("({}:{})(2)", shape[dim] / 2, dims[dim]);
    text += (dim > 0 ? "," : "") + (dims[dim].empty() ? "_" : dims[dim]);
  }
  try {
    return parse_layout(fmt::format("[{}]{}", text, pending), shape, mesh);
  } catch (const Refusal& refusal) {
    // Blocks that do not divide their dimension are drawn again. Any other layout must be taken.
    if (std::string_view(refusal.what()).find("equal blocks") == std::string_view::npos) throw;
    return layout(shape, mesh, may_pend);
  }
}

Layout Draw::with_window(Layout layout, const Shape& shape) {
  if (layout.splits.empty()) return layout;
  const int dim = layout.splits[below(layout.splits.size())].dim;
  Window& window = layout.windows.emplace_back(dim, axes_of(on_dim(layout.splits, dim)));
  layout.splits.erase(std::ranges::remove(layout.splits, dim, &Split::dim).begin(), layout.splits.end());
  for (int member = 0; member < group_size(window.axes); ++member) {
    const int begin = below(shape[dim]);
    window.intervals.push_back({begin, begin + below(shape[dim] + 1)});
  }
  return layout;
}

Machine Draw::unequal_links(const Mesh& mesh) {
  Cluster cluster{.device = kDevice};
  for (const Mesh::Named& axis : mesh.named()) {
    cluster.axis_links[axis.name] = {std::array{1e3, 1e4, 1e6}[below(3)], std::array{0.0, 0.0, 1e-3}[below(3)]};
  }
  return {mesh, cluster};
}

Machine Draw::pooled_ports(const Mesh& mesh) {
  const auto link = [&](double bandwidth) {
    const auto share = [&] { return std::array{0.3, 0.7, 1.0}[below(3)]; };
    return Link{bandwidth, below(2) * 1e-3, below(2) * 2e-3, share(), share(), share()};
  };
  Cluster cluster{.device = kDevice,
                  .link = link(1e4),
                  .host_devices = std::array{2, 4, 8}[below(3)],
                  .host_link = link(6e4),
                  .pools_ports = true};
  if (below(5) == 0) cluster.axis_links["a"] = link(2e4);
  return {mesh, cluster};
}

Literal Draw::tensor(const TensorType& type) {
  Literal literal{{DType::int64, type.shape}, std::vector<std::int64_t>(elements(type.shape)), {}};
  for (std::int64_t& value : literal.ints) value = 1 + below(is_float(type.dtype) ? 4 : 1000);
  return converted(literal, type.dtype);
}

std::vector<Literal> Draw::scattered(const Literal& whole, const Layout& layout, const Mesh& mesh) {
  // Each element has an owner, and elsewhere is the identity.
  std::vector<int> owners(whole.size());
  for (int& owner : owners) owner = below(group_size(layout.pending));
  const Literal identity = identity_of(layout.reduction, whole.type.dtype);
  std::vector<Literal> slices;
  for (Rank rank = 0; rank < mesh.devices(); ++rank) {
    Literal part = whole;
    for (std::size_t i = 0; i < owners.size(); ++i) {
      if (owners[i] == group_position(layout.pending, rank)) continue;
      if (!part.ints.empty()) part.ints[i] = identity.ints[0];
      if (!part.floats.empty()) part.floats[i] = identity.floats[0];
    }
    slices.push_back(slice_of(part, layout, rank));
  }
  return slices;
}

Machine equal_links(const Mesh& mesh, double latency) { return {mesh, {.device = kDevice, .link = {1e3, latency}}}; }

std::vector<std::int64_t> offsets_of(const Layout& layout, const Shape& shape, Rank rank) {
  std::vector<std::int64_t> offsets{0};
  for (int dim = 0; dim < shape.size(); ++dim) {
    const Runs runs = local_indices(layout, shape, dim, rank);
    std::vector<std::int64_t> longer;
    for (const std::int64_t offset : offsets) {
      for (const Interval run : runs) {
        for (std::int64_t index = run.begin; index < run.end; ++index) longer.push_back(offset * shape[dim] + index);
      }
    }
    offsets = std::move(longer);
  }
  return offsets;
}

Literal slice_of(const Literal& whole, const Layout& layout, Rank rank) {
  Literal slice{{whole.type.dtype, local_shape(layout, whole.type.shape, rank)}, {}, {}};
  for (const std::int64_t offset : offsets_of(layout, whole.type.shape, rank)) {
    whole.ints.empty() ? slice.floats.push_back(whole.floats[offset]) : slice.ints.push_back(whole.ints[offset]);
  }
  return slice;
}

Literal settled(const std::vector<Literal>& values, const Layout& layout, Rank rank) {
  const std::vector<Rank> members = group_members(layout.pending, rank);
  Literal result = values[members[0]];
  for (std::size_t i = 1; i < members.size(); ++i) result = combined(layout.reduction, result, values[members[i]]);
  return result;
}

Outcome run_together(const std::vector<RankProgram>& programs, const HostKernel& kernel) {
  std::vector<Process> processes;
  processes.reserve(programs.size());
  for (const RankProgram& program : programs) processes.push_back({&program});
  double bytes = 0;
  while (true) {
    std::size_t waiting = 0;
    for (Process& process : processes) waiting += process.advance(kernel) ? 1 : 0;
    if (waiting == 0) break;
    require(waiting == processes.size(), "some ranks make fewer collectives than others");
    std::vector<Literal> results(processes.size());
    for (Rank rank = 0; rank < processes.size(); ++rank) results[rank] = communicate(processes, rank, bytes);
    for (Rank rank = 0; rank < processes.size(); ++rank) processes[rank].finish({results[rank]});
  }
  Outcome outcome{std::vector<std::vector<Literal>>(programs[0].outputs.size()), bytes / programs.size()};
  for (std::size_t i = 0; i < outcome.outputs.size(); ++i) {
    for (const Process& process : processes) outcome.outputs[i].push_back(process.values[process.program->outputs[i]]);
  }
  return outcome;
}

}  // namespace shardwright
