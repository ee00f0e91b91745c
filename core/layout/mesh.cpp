#include "core/layout/mesh.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <span>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

bool is_axis_name(std::string_view name) {
  const auto is_letter = [](unsigned char c) { return absl::ascii_isalnum(c) || c == '_' || c >= 0x80; };
  return !name.empty() && name != "_" && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, is_letter);
}

void add_independent_parts(Axis axis, std::span<const Axis> taken, Axes& parts) {
  for (; !taken.empty(); taken = taken.subspan(1)) {
    const Axis gone = taken[0];
    if (axis == gone && axis.size > 1) return;
    if (axis.stride == gone.span() || gone.stride == axis.span() || independent(axis, gone)) continue;
    if (axis.span() > gone.span() && axis.span() % gone.span() == 0 && gone.span() % axis.stride == 0)
      add_independent_parts(axis.outer(axis.span() / gone.span()), taken.subspan(1), parts);
    if (gone.stride > axis.stride && gone.stride % axis.stride == 0 && axis.span() % gone.stride == 0)
      add_independent_parts(axis.inner(gone.stride / axis.stride), taken.subspan(1), parts);
    return;
  }
  parts.push_back(axis);
}

}  // namespace

bool independent(Axis axis, const Axes& others) {
  return std::ranges::all_of(others, [&](Axis other) { return independent(axis, other); });
}

std::int32_t group_size(const Axes& axes) {
  std::int32_t size = 1;
  for (const Axis axis : axes) size *= axis.size;
  return size;
}

std::int32_t group_position(const Axes& axes, Rank rank) {
  std::int32_t position = 0;
  for (const Axis axis : axes) position = position * axis.size + axis.coordinate(rank);
  return position;
}

Rank group_member(const Axes& axes, Rank rank, std::int32_t position) {
  for (const Axis axis : std::views::reverse(axes)) {
    rank += (position % axis.size - axis.coordinate(rank)) * axis.stride;
    position /= axis.size;
  }
  return rank;
}

std::vector<Rank> group_members(const Axes& axes, Rank rank) {
  std::vector<Rank> members(group_size(axes));
  for (std::int32_t position = 0; position < members.size(); ++position) {
    members[position] = group_member(axes, rank, position);
  }
  return members;
}

Axes sorted(Axes axes) {
  std::ranges::sort(axes, std::greater{});
  Axes joined;
  for (const Axis axis : axes) {
    if (!joined.empty() && joined.back().index == axis.index && joined.back().stride == axis.span()) {
      joined.back() = {axis.stride, axis.size * joined.back().size, axis.index};
    } else if (axis.size > 1) {
      joined.push_back(axis);
    }
  }
  return joined;
}

std::vector<Axes> subsets_of(const Axes& axes) {
  std::vector<Axes> subsets{{}};
  for (const Axis axis : axes) {
    const std::size_t count = subsets.size();
    for (std::size_t i = 0; i < count; ++i) subsets.emplace_back(Axes(subsets[i])).push_back(axis);
  }
  return subsets;
}

Axes without(const Axes& axes, const Axes& taken) {
  Axes left;
  for (const Axis axis : axes) add_independent_parts(axis, taken, left);
  return left;
}

Mesh::Mesh(std::vector<Named> named, std::vector<Rank> ranks) : named_(std::move(named)), ranks_(std::move(ranks)) {
  for (const auto& [name, size] : named_) {
    if (!is_axis_name(name)) refuse("{} is not a name for a mesh axis; use letters, digits and _", in_quotes(name));
    if (std::ranges::count(named_, name, &Named::name) > 1) refuse("the mesh names the axis {} twice", in_quotes(name));
    if (size < 1) refuse("the mesh axis {} has size {}; the least is 1", in_quotes(name), size);
    if (size > kMaxDevices / devices_) refuse("the mesh {} is above the limit of {} devices", text(), kMaxDevices);
    devices_ *= static_cast<std::int32_t>(size);
  }
  if (!ranks_.empty() && ranks_.size() != devices_) refuse("the mesh {} is given {} ranks", text(), ranks_.size());
}

Mesh Mesh::parse(std::string_view text) {
  std::vector<Named> named;
  for (const std::string& entry :
       std::vector<std::string>(absl::StrSplit(without_spaces(text), ',', absl::SkipEmpty()))) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(entry, absl::MaxSplits('=', 1));
    const std::optional<std::int64_t> size = parse_integer(parts.second);
    if (!size) refuse("{} in the mesh {} is not NAME=SIZE, as in dp=2,tp=4", in_quotes(entry), in_quotes(text));
    named.push_back({parts.first, *size});
  }
  if (named.empty()) refuse("the mesh has no axis; write one such as dp=2,tp=4");
  if (named.size() > kMaxMeshAxes) refuse("the mesh {} is above the limit of {} axes", in_quotes(text), kMaxMeshAxes);
  return Mesh(std::move(named));
}

Axis Mesh::axis(int index) const {
  std::int32_t stride = 1;
  for (std::size_t later = index + 1; later < named_.size(); ++later) stride *= named_[later].size;
  return {stride, static_cast<std::int32_t>(named_[index].size), index};
}

Axes Mesh::axes() const {
  Axes result;
  for (int index = 0; index < named_.size(); ++index) {
    if (named_[index].size > 1) result.push_back(axis(index));
  }
  return result;
}

Axis Mesh::parse_axis(std::string_view text) const {
  const std::size_t modulo = std::min(text.find('%'), text.size());
  const std::size_t slash = std::min(text.find('/'), modulo);
  const std::string_view name = text.substr(0, slash);
  const auto found = std::ranges::find(named_, name, &Named::name);
  if (found == named_.end()) {
    std::vector<std::string> names(named_.size());
    std::ranges::transform(named_, names.begin(), &Named::name);
    refuse("{} is not an axis of the mesh {}{}", in_quotes(name), this->text(), suggestion(name, names));
  }
  const Axis whole = axis(static_cast<int>(found - named_.begin()));
  const auto divisor_of = [&](std::int32_t size, std::string_view number) {
    const std::int64_t value = parse_integer(number).value_or(0);
    if (value < 1 || size % value != 0) {
      refuse("{} is not a part of the axis {}={}: its numbers must divide the size", in_quotes(text), name, whole.size);
    }
    return static_cast<std::int32_t>(value);
  };
  Axis part = whole;
  if (slash < modulo) part = part.outer(part.size / divisor_of(part.size, text.substr(slash + 1, modulo - slash - 1)));
  if (modulo < text.size()) part = part.inner(divisor_of(part.size, text.substr(modulo + 1)));
  return part;
}

std::string Mesh::text(Axis part) const {
  const Axis whole = axis(part.index);
  std::string result = named_[part.index].name;
  if (part.stride != whole.stride) result += fmt::format("/{}", part.stride / whole.stride);
  if (part.span() != whole.span()) result += fmt::format("%{}", part.size);
  return result;
}

std::string Mesh::text(const Axes& group, std::string_view separator) const {
  std::string result;
  for (const Axis part : group) result += fmt::format("{}{}", result.empty() ? "" : separator, text(part));
  return result;
}

std::string Mesh::text() const {
  std::string result;
  for (const auto& [name, size] : named_) result += fmt::format("{}{}={}", result.empty() ? "" : ",", name, size);
  return result;
}

}  // namespace shardwright
